"""Twenty models in the styles of textbooks and course notes, with all their habits."""

import copy
import math
import random
import time
from collections import OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass

import numpy as np
from scipy import linalg, stats
from scipy.spatial.distance import cdist
from scipy.special import expit


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    if x.ndim == 2:
        x = x.T
        x = x - np.max(x, axis=0)
        y = np.exp(x) / np.sum(np.exp(x), axis=0)
        return y.T
    x = x - np.max(x)
    return np.exp(x) / np.sum(np.exp(x))


def cross_entropy_error(y, t):
    if y.ndim == 1:
        t = t.reshape(1, t.size)
        y = y.reshape(1, y.size)
    if t.size == y.size:
        t = t.argmax(axis=1)
    batch_size = y.shape[0]
    return -np.sum(np.log(y[np.arange(batch_size), t] + 1e-7)) / batch_size


# 1. Layers in an OrderedDict, which share their arrays with a params dict
class Affine:
    def __init__(self, W, b):
        self.W, self.b = W, b
        self.x = None
        self.original_x_shape = None
        self.dW = self.db = None

    def forward(self, x):
        self.original_x_shape = x.shape
        self.x = x.reshape(x.shape[0], -1)
        return np.dot(self.x, self.W) + self.b

    def backward(self, dout):
        dx = np.dot(dout, self.W.T)
        self.dW = np.dot(self.x.T, dout)
        self.db = np.sum(dout, axis=0)
        return dx.reshape(*self.original_x_shape)


class Relu:
    def __init__(self):
        self.mask = None

    def forward(self, x):
        self.mask = x <= 0
        out = x.copy()
        out[self.mask] = 0
        return out

    def backward(self, dout):
        dout[self.mask] = 0
        return dout


class SoftmaxWithLoss:
    def __init__(self):
        self.loss = self.y = self.t = None

    def forward(self, x, t):
        self.t = t
        self.y = softmax(x)
        self.loss = cross_entropy_error(self.y, self.t)
        return self.loss

    def backward(self, dout=1):
        n = self.t.shape[0]
        dx = self.y.copy()
        dx[np.arange(n), self.t] -= 1
        return dout * dx / n


class LayerNet:
    def __init__(self, sizes, weight_decay=0.01):
        self.depth = len(sizes) - 1
        self.weight_decay = weight_decay
        self.params = {}
        self.layers = OrderedDict()
        for i in range(1, len(sizes)):
            self.params["W" + str(i)] = np.sqrt(2 / sizes[i - 1]) * np.random.randn(
                sizes[i - 1], sizes[i]
            )
            self.params["b" + str(i)] = 0.1 * np.ones(sizes[i])
            self.layers["Affine" + str(i)] = Affine(
                self.params["W" + str(i)], self.params["b" + str(i)]
            )
            if i < self.depth:
                self.layers["Relu" + str(i)] = Relu()
        self.last_layer = SoftmaxWithLoss()

    def predict(self, x):
        for layer in self.layers.values():
            x = layer.forward(x)
        return x

    def loss(self, x, t):
        y = self.predict(x)
        decay = 0
        for idx in range(1, self.depth + 1):
            decay += 0.5 * self.weight_decay * np.sum(self.params["W" + str(idx)] ** 2)
        return self.last_layer.forward(y, t) + decay

    def gradient(self, x, t):
        self.loss(x, t)
        dout = self.last_layer.backward(1)
        layers = list(self.layers.values())
        layers.reverse()
        for layer in layers:
            dout = layer.backward(dout)
        grads = {}
        for idx in range(1, self.depth + 1):
            layer = self.layers["Affine%d" % idx]
            grads["W%d" % idx] = layer.dW + self.weight_decay * layer.W
            grads["b%d" % idx] = layer.db
        return grads


class Adam:
    def __init__(self, lr=0.01, beta1=0.9, beta2=0.999):
        self.lr, self.beta1, self.beta2 = lr, beta1, beta2
        self.iter = 0
        self.m = None
        self.v = None

    def update(self, params, grads):
        if self.m is None:
            self.m, self.v = {}, {}
            for key, val in params.items():
                self.m[key] = np.zeros_like(val)
                self.v[key] = np.zeros_like(val)
        self.iter += 1
        lr_t = self.lr * np.sqrt(1.0 - self.beta2**self.iter) / (1.0 - self.beta1**self.iter)
        for key in params.keys():
            self.m[key] += (1 - self.beta1) * (grads[key] - self.m[key])
            self.v[key] += (1 - self.beta2) * (grads[key] ** 2 - self.v[key])
            params[key] -= lr_t * self.m[key] / (np.sqrt(self.v[key]) + 1e-7)


train_loss_list = []


def layer_net_step(network, optimizer, x_train, t_train, batch_size=4):
    batch_mask = np.random.choice(x_train.shape[0], batch_size)
    x_batch, t_batch = x_train[batch_mask], t_train[batch_mask]
    grads = network.gradient(x_batch, t_batch)
    optimizer.update(network.params, grads)
    loss = network.loss(x_batch, t_batch)
    train_loss_list.append(loss)
    return loss


def case_layer_net():
    net, x, t = LayerNet([4, 5, 3]), np.random.randn(8, 4), np.random.randint(0, 3, 8)
    return dict(
        fn=LayerNet.loss,
        args=(net, x, t),
        wrt="self.params",
        step=layer_net_step,
        step_args=(net, Adam(), x, t),
    )


# 2. Forward functions that return caches, batch norm with running means, dropout
def affine_forward(x, w, b):
    out = x.reshape(x.shape[0], np.prod(x.shape[1:])).dot(w) + b
    return out, (x, w, b)


def batchnorm_forward(x, gamma, beta, bn_param):
    mode = bn_param["mode"]
    eps = bn_param.get("eps", 1e-5)
    momentum = bn_param.get("momentum", 0.9)
    N, D = x.shape
    running_mean = bn_param.get("running_mean", np.zeros(D, dtype=x.dtype))
    running_var = bn_param.get("running_var", np.zeros(D, dtype=x.dtype))
    out, cache = None, None
    if mode == "train":
        mu, var = x.mean(axis=0), x.var(axis=0)
        x_hat = (x - mu) / np.sqrt(var + eps)
        out = gamma * x_hat + beta
        running_mean = momentum * running_mean + (1 - momentum) * mu
        running_var = momentum * running_var + (1 - momentum) * var
        cache = {"x_hat": x_hat, "gamma": gamma, "var": var}
    elif mode == "test":
        out = gamma * (x - running_mean) / np.sqrt(running_var + eps) + beta
    else:
        raise ValueError('Invalid forward batchnorm mode "%s"' % mode)
    bn_param["running_mean"] = running_mean
    bn_param["running_var"] = running_var
    return out, cache


def dropout_forward(x, dropout_param):
    p, mode = dropout_param["p"], dropout_param["mode"]
    if "seed" in dropout_param:
        np.random.seed(dropout_param["seed"])
    mask = None
    if mode == "train":
        mask = (np.random.rand(*x.shape) < p) / p
        out = x * mask
    else:
        out = x
    return out.astype(x.dtype, copy=False), (dropout_param, mask)


class FullyConnectedNet:
    def __init__(self, dims, keep=0.8, reg=0.1, dtype=np.float64):
        self.num_layers, self.reg, self.dtype = len(dims) - 1, reg, dtype
        self.params = {}
        for l, (i, j) in enumerate(zip(dims, dims[1:]), start=1):
            self.params[f"W{l}"] = np.random.randn(i, j) * 0.5
            self.params[f"b{l}"] = np.zeros(j)
            if l < self.num_layers:
                self.params[f"gamma{l}"], self.params[f"beta{l}"] = np.ones(j), np.zeros(j)
        self.dropout_param = {"mode": "train", "p": keep, "seed": 123}
        self.bn_params = [{"mode": "train"} for _ in range(self.num_layers - 1)]

    def loss(self, X, y=None):
        X = X.astype(self.dtype)
        mode = "test" if y is None else "train"
        self.dropout_param["mode"] = mode
        for bn_param in self.bn_params:
            bn_param["mode"] = mode
        caches = {}
        h = X
        for l in range(1, self.num_layers):
            h, caches["fc", l] = affine_forward(h, self.params[f"W{l}"], self.params[f"b{l}"])
            h, caches["bn", l] = batchnorm_forward(
                h, self.params[f"gamma{l}"], self.params[f"beta{l}"], self.bn_params[l - 1]
            )
            h = np.maximum(0, h)
            h, caches["drop", l] = dropout_forward(h, self.dropout_param)
        scores, _ = affine_forward(
            h,
            self.params["W{}".format(self.num_layers)],
            self.params["b{}".format(self.num_layers)],
        )
        if mode == "test":
            return scores
        scores -= scores.max(axis=1, keepdims=True)
        log_probs = scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
        loss = -log_probs[range(len(y)), y].mean()
        loss += (
            0.5 * self.reg * sum(np.sum(v * v) for k, v in self.params.items() if k.startswith("W"))
        )
        return loss


def case_batch_norm():
    return dict(
        fn=FullyConnectedNet.loss,
        args=(
            FullyConnectedNet([6, 5, 4, 3]),
            np.random.randn(7, 2, 3),
            np.random.randint(3, size=7),
        ),
        wrt="self.params",
    )


# 3. A character RNN with its weights in globals
text = "hello world, hello again"
chars = sorted(set(text))
vocab_size, hidden_size, seq_length, learning_rate = len(chars), 5, 6, 1e-1
char_to_ix = {ch: i for i, ch in enumerate(chars)}
ix_to_char = {i: ch for i, ch in enumerate(chars)}
_init = np.random.RandomState(0)
Wxh, Whh, Why = (
    _init.randn(hidden_size, vocab_size) * 0.3,
    _init.randn(hidden_size, hidden_size) * 0.3,
    _init.randn(vocab_size, hidden_size) * 0.3,
)
bh, by = np.zeros((hidden_size, 1)), np.zeros((vocab_size, 1))
memory = [np.zeros_like(w) for w in (Wxh, Whh, Why, bh, by)]
smooth_loss = -np.log(1.0 / vocab_size) * seq_length
pointer = 0
hprev = np.zeros((hidden_size, 1))


def rnn_forward(inputs, targets, h0):
    xs, hs, ys, ps = {}, {}, {}, {}
    hs[-1] = np.copy(h0)
    loss = 0
    for t in range(len(inputs)):
        xs[t] = np.zeros((vocab_size, 1))
        xs[t][inputs[t]] = 1
        hs[t] = np.tanh(np.dot(Wxh, xs[t]) + np.dot(Whh, hs[t - 1]) + bh)
        ys[t] = np.dot(Why, hs[t]) + by
        ps[t] = np.exp(ys[t]) / np.sum(np.exp(ys[t]))
        loss += -np.log(ps[t][targets[t], 0])
    return loss, xs, hs, ps


def rnn_loss(inputs, targets, h0):
    return rnn_forward(inputs, targets, h0)[0]


def rnn_step():
    global pointer, hprev, smooth_loss
    if pointer + seq_length + 1 >= len(text):
        hprev = np.zeros((hidden_size, 1))
        pointer = 0
    inputs = [char_to_ix[ch] for ch in text[pointer : pointer + seq_length]]
    targets = [char_to_ix[ch] for ch in text[pointer + 1 : pointer + seq_length + 1]]
    loss, xs, hs, ps = rnn_forward(inputs, targets, hprev)
    dWxh, dWhh, dWhy, dbh, dby = map(np.zeros_like, (Wxh, Whh, Why, bh, by))
    dhnext = np.zeros_like(hs[0])
    for t in reversed(range(len(inputs))):
        dy = np.copy(ps[t])
        dy[targets[t]] -= 1
        dWhy += np.dot(dy, hs[t].T)
        dby += dy
        dhraw = (1 - hs[t] * hs[t]) * (np.dot(Why.T, dy) + dhnext)
        dbh += dhraw
        dWxh += np.dot(dhraw, xs[t].T)
        dWhh += np.dot(dhraw, hs[t - 1].T)
        dhnext = np.dot(Whh.T, dhraw)
    for dparam in [dWxh, dWhh, dWhy, dbh, dby]:
        np.clip(dparam, -5, 5, out=dparam)
    for param, dparam, mem in zip([Wxh, Whh, Why, bh, by], [dWxh, dWhh, dWhy, dbh, dby], memory):
        mem += dparam * dparam
        param += -learning_rate * dparam / np.sqrt(mem + 1e-8)
    hprev = hs[len(inputs) - 1]
    smooth_loss = smooth_loss * 0.999 + loss * 0.001
    pointer += seq_length
    return loss


def case_char_rnn():
    ids = [char_to_ix[c] for c in text]
    return dict(
        fn=rnn_loss,
        args=(ids[:6], ids[1:7], hprev),
        wrt=("Wxh", "Whh", "Why", "bh", "by"),
        step=rnn_step,
        step_args=(),
    )


# 4. An LSTM whose parameters are objects, with dicts keyed by time
class Param:
    def __init__(self, name, value):
        self.name = name
        self.v = value
        self.d = np.zeros_like(value)


class LSTM:
    def __init__(self, char_to_idx, n_h=4):
        self.char_to_idx, self.n_h, self.vocab_size = char_to_idx, n_h, len(char_to_idx)
        for gate in "fico":
            setattr(
                self,
                "W_" + gate,
                Param("W_" + gate, np.random.randn(n_h, n_h + self.vocab_size) * 0.4),
            )
            setattr(self, "b_" + gate, Param("b_" + gate, np.zeros((n_h, 1))))
        self.W_v = Param("W_v", np.random.randn(self.vocab_size, n_h) * 0.4)
        self.h, self.c = np.zeros((n_h, 1)), np.zeros((n_h, 1))

    def gate(self, name, z):
        return getattr(self, "W_" + name).v @ z + getattr(self, "b_" + name).v

    def forward_step(self, x, h_prev, c_prev):
        assert x.shape == (self.vocab_size, 1), f"bad input shape {x.shape}"
        z = np.vstack((h_prev, x))
        f, i, o = (sigmoid(self.gate(g, z)) for g in "fio")
        c = f * c_prev + i * np.tanh(self.gate("c", z))
        h = o * np.tanh(c)
        v = np.dot(self.W_v.v, h)
        e = np.exp(v - np.max(v))
        return e / e.sum(), h, c

    def loss(self, sentence):
        x, y_hat, h, c = {}, {}, {-1: self.h}, {-1: self.c}
        loss = 0.0
        for t, (ch, nxt) in enumerate(zip(sentence[:-1], sentence[1:])):
            x[t] = np.zeros((self.vocab_size, 1))
            x[t][self.char_to_idx[ch]] = 1
            y_hat[t], h[t], c[t] = self.forward_step(x[t], h[t - 1], c[t - 1])
            loss -= np.log(y_hat[t][self.char_to_idx[nxt], 0])
        self.h, self.c = h[t], c[t]
        self.cache = (x, y_hat, h, c)
        return loss / len(x)


def case_lstm():
    return dict(fn=LSTM.loss, args=(LSTM(char_to_ix), "hello"), wrt="self")


# 5. Convolution and pooling by im2col
def im2col(input_data, filter_h, filter_w, stride=1, pad=0):
    N, C, H, W = input_data.shape
    out_h = (H + 2 * pad - filter_h) // stride + 1
    out_w = (W + 2 * pad - filter_w) // stride + 1
    img = np.pad(input_data, [(0, 0), (0, 0), (pad, pad), (pad, pad)], "constant")
    col = np.zeros((N, C, filter_h, filter_w, out_h, out_w))
    for y in range(filter_h):
        y_max = y + stride * out_h
        for x in range(filter_w):
            x_max = x + stride * out_w
            col[:, :, y, x, :, :] = img[:, :, y:y_max:stride, x:x_max:stride]
    return col.transpose(0, 4, 5, 1, 2, 3).reshape(N * out_h * out_w, -1)


class Layer:
    trainable = True

    def __call__(self, *args, **kwargs):
        return self.forward(*args, **kwargs)

    def forward(self, x):
        raise NotImplementedError()

    @property
    def name(self):
        return self.__class__.__name__


class Convolution(Layer):
    def __init__(self, W, b, stride=1, pad=0):
        super().__init__()
        self.W, self.b, self.stride, self.pad = W, b, stride, pad

    def forward(self, x):
        FN, C, FH, FW = self.W.shape
        N, C, H, W = x.shape
        out_h = 1 + int((H + 2 * self.pad - FH) / self.stride)
        out_w = 1 + int((W + 2 * self.pad - FW) / self.stride)
        self.x, self.col, self.col_W = (
            x,
            im2col(x, FH, FW, self.stride, self.pad),
            self.W.reshape(FN, -1).T,
        )
        out = np.dot(self.col, self.col_W) + self.b
        return out.reshape(N, out_h, out_w, -1).transpose(0, 3, 1, 2)


class Pooling(Layer):
    def __init__(self, size):
        self.size = size

    def forward(self, x):
        N, C, H, W = x.shape
        col = im2col(x, self.size, self.size, self.size).reshape(-1, self.size**2)
        self.arg_max = np.argmax(col, axis=1)
        return (
            np.max(col, axis=1).reshape(N, H // self.size, W // self.size, C).transpose(0, 3, 1, 2)
        )


class Activation(Layer):
    functions = {"relu": lambda x: np.where(x >= 0, x, 0), "tanh": np.tanh}

    def __init__(self, kind):
        self.kind = kind

    def forward(self, x):
        self.layer_input = x
        return self.functions[self.kind](x)


class ConvNet:
    def __init__(self):
        self.layers = [
            Convolution(np.random.randn(2, 1, 3, 3), np.zeros(2), pad=1),
            Activation("relu"),
            Pooling(2),
        ]
        self.head = Affine(np.random.randn(8, 3) * 0.3, np.zeros(3))
        self.shapes = {}

    def loss(self, x, t, verbose=False):
        for layer in self.layers:
            x = layer(x)
            self.shapes[layer.name] = x.shape
            if verbose:
                print(f"{layer.name:>12}: {x.shape}")
        return cross_entropy_error(softmax(self.head.forward(x)), t)


def case_conv_net():
    return dict(
        fn=ConvNet.loss,
        args=(ConvNet(), np.random.randn(2, 1, 4, 4), np.eye(3)[[0, 2]], True),
        wrt="self",
    )


# 6. word2vec with negative sampling
class Word2Vec:
    def __init__(self, corpus, dim=4, window=1, negatives=2):
        counts = defaultdict(int)
        for word in corpus:
            counts[word] += 1
        self.word_index = {w: i for i, w in enumerate(counts)}
        self.p = np.array(list(counts.values())) ** 0.75
        self.p /= self.p.sum()
        self.W_in = np.random.uniform(-0.8, 0.8, (len(counts), dim))
        self.W_out = np.random.uniform(-0.8, 0.8, (len(counts), dim))
        self.window, self.negatives, self.lr = window, negatives, 0.05

    def pairs(self, sentence):
        ids = [self.word_index[w] for w in sentence if w in self.word_index]
        for i, center in enumerate(ids):
            for j in range(max(0, i - self.window), min(len(ids), i + self.window + 1)):
                if j != i:
                    yield center, ids[j]

    def sample(self, positive):
        out = []
        while len(out) < self.negatives:
            k = np.random.choice(len(self.p), p=self.p)
            if k != positive:
                out.append(k)
        return out

    def loss(self, sentence):
        total = 0
        for center, context in self.pairs(sentence):
            v = self.W_in[center]
            total -= np.log(sigmoid(self.W_out[context] @ v))
            total -= np.sum(np.log(sigmoid(-self.W_out[self.sample(context)] @ v)))
        return total

    def train(self, sentence):
        self.epoch_loss = 0
        for center, context in self.pairs(sentence):
            rows = [context] + self.sample(context)
            labels = np.array([1] + [0] * self.negatives)
            score = sigmoid(self.W_out[rows].dot(self.W_in[center]))
            err = score - labels
            grad_in = err @ self.W_out[rows]
            np.add.at(self.W_out, rows, -self.lr * np.outer(err, self.W_in[center]))
            self.W_in[center] -= self.lr * grad_in
            self.epoch_loss += -np.log(score[0]) - np.log(1 - score[1:]).sum()
        self.lr *= 0.99
        return self.epoch_loss


def case_word2vec():
    model, sentence = (
        Word2Vec("the quick brown fox jumps over the lazy dog".split()),
        "the lazy red fox".split(),
    )
    return dict(
        fn=Word2Vec.loss,
        args=(model, sentence),
        wrt=("self.W_in", "self.W_out"),
        step=Word2Vec.train,
        step_args=(model, sentence),
    )


# 7. A GPT with a key-value cache
def gelu(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def layer_norm(x, g, b, eps: float = 1e-5):
    return (
        g
        * (x - np.mean(x, axis=-1, keepdims=True))
        / np.sqrt(np.var(x, axis=-1, keepdims=True) + eps)
        + b
    )


def linear(x, w, b):
    return x @ w + b


def attention(q, k, v, mask):
    return softmax(q @ k.T / np.sqrt(q.shape[-1]) + mask) @ v


def mha(x, c_attn, c_proj, n_head, cache=None):
    q, k, v = np.split(linear(x, **c_attn), 3, axis=-1)
    if cache:
        k, v = np.vstack([cache["k"], k]), np.vstack([cache["v"], v])
        mask = np.zeros((1, k.shape[0]))
    else:
        mask = (1 - np.tri(x.shape[0], dtype=x.dtype)) * -1e10
    heads = list(map(lambda a: np.split(a, n_head, axis=-1), [q, k, v]))
    out = np.hstack([attention(*qkv, mask) for qkv in zip(*heads)])
    return linear(out, **c_proj), dict(k=k, v=v)


def gpt(inputs, wte, wpe, blocks, ln_f, n_head, kvcache=None):
    if not kvcache:
        kvcache = [None] * len(blocks)
        x = wte[inputs] + wpe[range(len(inputs))]
    else:
        x = wte[[inputs[-1]]] + wpe[[len(inputs) - 1]]
    new_cache = []
    for block, cache in zip(blocks, kvcache):
        a, cache = mha(layer_norm(x, **block["ln_1"]), **block["attn"], n_head=n_head, cache=cache)
        x = x + a
        x = x + linear(
            gelu(linear(layer_norm(x, **block["ln_2"]), **block["mlp"]["c_fc"])),
            **block["mlp"]["c_proj"],
        )
        new_cache.append(cache)
    return layer_norm(x, **ln_f) @ wte.T, new_cache


def continuation_loss(params, prompt, continuation, n_head):
    tokens, kvcache, nll = list(prompt), None, []
    for token in continuation:
        logits, kvcache = gpt(tokens, **params, n_head=n_head, kvcache=kvcache)
        nll.append(-np.log(softmax(logits[-1])[token]))
        tokens.append(token)
    return np.mean(nll)


def generate(inputs, params, n_head, n_tokens):
    kvcache = None
    for _ in range(n_tokens):
        logits, kvcache = gpt(inputs, **params, n_head=n_head, kvcache=kvcache)
        inputs.append(int(np.argmax(logits[-1])))
    return inputs[len(inputs) - n_tokens :]


def case_gpt():
    d = 4
    lin = lambda i, o: {"w": np.random.randn(i, o) * 0.4, "b": np.zeros(o)}
    ln = lambda: {"g": np.ones(d), "b": np.zeros(d)}
    block = {
        "ln_1": ln(),
        "ln_2": ln(),
        "attn": {"c_attn": lin(d, 3 * d), "c_proj": lin(d, d)},
        "mlp": {"c_fc": lin(d, 8), "c_proj": lin(8, d)},
    }
    params = {
        "wte": np.random.randn(7, d),
        "wpe": np.random.randn(12, d),
        "blocks": [block],
        "ln_f": ln(),
    }
    return dict(
        fn=continuation_loss,
        args=(params, [1, 4, 2], [5, 0], 2),
        wrt="params",
        step=generate,
        step_args=([1, 4], params, 2, 2),
    )


# 8. A VAE with a generator of its own and a history
@dataclass
class VAEConfig:
    n_in: int = 6
    n_hidden: int = 5
    n_latent: int = 2
    beta: float = 1.0
    warmup: int = 10


class VAE:
    def __init__(self, cfg, seed=0):
        self.cfg, self.rng = cfg, np.random.default_rng(seed)
        shapes = dict(
            enc=(cfg.n_in, cfg.n_hidden),
            stats=(cfg.n_hidden, 2 * cfg.n_latent),
            dec=(cfg.n_latent, cfg.n_hidden),
            out=(cfg.n_hidden, cfg.n_in),
        )
        self.weights = {k: [self.rng.normal(0, 0.5, s), np.zeros(s[1])] for k, s in shapes.items()}
        self.history = defaultdict(list)
        self.steps = 0

    def _dense(self, name, x, act=None):
        W, b = self.weights[name]
        return x @ W + b if act is None else act(x @ W + b)

    @staticmethod
    def lrelu(x, alpha=0.01):
        return np.maximum(x, x * alpha)

    def elbo(self, x):
        self.mu, self.logvar = np.hsplit(self._dense("stats", self._dense("enc", x, self.lrelu)), 2)
        self.eps = self.rng.standard_normal(self.mu.shape)
        self.z = self.mu + np.exp(0.5 * self.logvar) * self.eps
        y = np.clip(self._dense("out", self._dense("dec", self.z, np.tanh), expit), 1e-8, 1 - 1e-8)
        rec = -np.sum(x * np.log(y) + (1 - x) * np.log(1 - y)) / len(x)
        kl = -0.5 * np.sum(1 + self.logvar - self.mu**2 - np.exp(self.logvar)) / len(x)
        self.steps += 1
        self.history["rec"].append(float(rec))
        self.history["kl"].append(kl.item())
        assert not np.isnan(rec), "the loss is NaN"
        return rec + self.cfg.beta * min(1.0, self.steps / self.cfg.warmup) * kl


def case_vae():
    return dict(
        fn=VAE.elbo,
        args=(VAE(VAEConfig()), (np.random.rand(5, 6) > 0.5).astype(float)),
        wrt="self.weights",
    )


# 9. A GAN with its backward pass by hand
class GAN:
    def __init__(self):
        self.W0_g, self.b0_g = np.random.randn(2, 4) * 0.7, np.zeros((1, 4))
        self.W1_g, self.b1_g = np.random.randn(4, 4) * 0.7, np.zeros((1, 4))
        self.W0_d, self.b0_d = np.random.randn(4, 3) * 0.7, np.zeros((1, 3))
        self.W1_d, self.b1_d = np.random.randn(3, 1) * 0.7, np.zeros((1, 1))
        self.lr, self.epoch, self.J_Ds, self.J_Gs = 0.05, 0, [], []

    def lrelu(self, x, alpha=1e-2, derivative=False):
        if derivative:
            dx = np.ones_like(x)
            dx[x < 0] = alpha
            return dx
        return np.maximum(x, x * alpha)

    def generator(self, z):
        self.z0_g = np.dot(z, self.W0_g) + self.b0_g
        self.a0_g = self.lrelu(self.z0_g)
        self.a1_g = np.tanh(np.dot(self.a0_g, self.W1_g) + self.b1_g)
        return np.reshape(self.a1_g, (-1, 2, 2))

    def discriminator(self, img):
        self.flat = img.reshape(len(img), -1)
        self.z0_d = np.dot(self.flat, self.W0_d) + self.b0_d
        self.a0_d = self.lrelu(self.z0_d)
        return sigmoid(np.dot(self.a0_d, self.W1_d) + self.b1_d)

    def generator_loss(self, n):
        z = np.random.normal(0, 1, size=[n, 2])
        return np.mean(-np.log(self.discriminator(self.generator(z))))

    def train_step(self, x):
        np.random.shuffle(x)
        real = x[:3]
        fake = self.generator(np.random.normal(0, 1, size=[3, 2]))
        grads, J_D = dict.fromkeys(["W0_d", "b0_d", "W1_d", "b1_d"], 0), 0
        for batch, label in ((real, 1), (fake, 0)):
            p = self.discriminator(batch)
            J_D += np.mean(-np.log(p if label else 1 - p))
            dz1 = p - label
            dz0 = dz1.dot(self.W1_d.T) * self.lrelu(self.z0_d, derivative=True)
            grads["W1_d"] += self.a0_d.T.dot(dz1)
            grads["b1_d"] += dz1.sum(0, keepdims=True)
            grads["W0_d"] += self.flat.T.dot(dz0)
            grads["b0_d"] += dz0.sum(0, keepdims=True)
        for name, g in grads.items():
            setattr(self, name, getattr(self, name) - self.lr * g)
        self.J_Ds.append(J_D)
        self.J_Gs.append(self.generator_loss(3))
        if self.epoch % 2 == 0:
            print(
                f"Epoch:{self.epoch}|G loss:{self.J_Gs[-1]:.4f}|D loss:{J_D:.4f}|LR:{self.lr:.6f}"
            )
        self.lr = self.lr * (1.0 / (1.0 + 1e-2 * self.epoch))
        self.epoch += 1


def case_gan():
    gan = GAN()
    return dict(
        fn=GAN.generator_loss,
        args=(gan, 4),
        wrt=("self.W0_g", "self.W1_g", "self.b1_g"),
        step=GAN.train_step,
        step_args=(gan, np.random.rand(6, 2, 2)),
    )


# 10. REINFORCE in an environment
class Corridor:
    def __init__(self, length=4):
        self.length = length
        self.reset()

    def reset(self):
        self.pos, self.t = 1, 0
        return self._obs()

    def _obs(self):
        return np.array([self.pos / self.length, 1.0, self.t / 10])

    def step(self, action):
        self.pos += 1 if action == 1 else -1
        self.pos = max(self.pos, 0)
        self.t += 1
        done = self.pos == self.length or self.t >= 8
        reward = 1.0 if self.pos == self.length else -0.1
        return self._obs(), reward, done, {}


def discount_rewards(r, gamma=0.9):
    discounted = np.zeros_like(r)
    running_add = 0
    for t in reversed(range(r.size)):
        running_add = running_add * gamma + r[t]
        discounted[t] = running_add
    discounted -= np.mean(discounted)
    discounted /= np.std(discounted) + 1e-8
    return discounted


def episode_loss(model, env):
    state, done = env.reset(), False
    log_probs, rewards = [], []
    while not done:
        h = np.dot(model["W1"], state)
        h[h < 0] = 0
        probs = softmax(np.dot(model["W2"], h))
        action = np.random.choice(2, p=probs)
        state, reward, done, _ = env.step(action)
        log_probs.append(np.log(probs[action]))
        rewards.append(reward)
    returns = discount_rewards(np.array(rewards))
    return -sum(lp * G for lp, G in zip(log_probs, returns))


def case_reinforce():
    return dict(
        fn=episode_loss,
        args=({"W1": np.random.randn(5, 3), "W2": np.random.randn(2, 5) * 0.3}, Corridor()),
        wrt="model",
    )


# 11. A Kalman filter object, made inside the likelihood, with missing measurements
class KalmanFilter(object):
    def __init__(self, F=None, B=None, H=None, Q=None, R=None, P=None, x0=None):
        if F is None or H is None:
            raise ValueError("Set proper system dynamics.")
        self.n = F.shape[1]
        self.F, self.H = F, H
        self.B = 0 if B is None else B
        self.Q = np.eye(self.n) if Q is None else Q
        self.R = np.eye(H.shape[0]) if R is None else R
        self.P = np.eye(self.n) if P is None else P
        self.x = np.zeros((self.n, 1)) if x0 is None else x0
        self.log_likelihood = 0.0

    def predict(self, u=0):
        self.x = np.dot(self.F, self.x) + np.dot(self.B, u)
        self.P = self.F @ self.P @ self.F.T + self.Q
        return self.x

    def update(self, z):
        if z is None:
            return
        y = np.atleast_2d(z).T - np.dot(self.H, self.x)
        S = self.R + np.dot(self.H, np.dot(self.P, self.H.T))
        K = np.dot(np.dot(self.P, self.H.T), np.linalg.inv(S))
        self.x = self.x + np.dot(K, y)
        I_KH = np.eye(self.n) - K @ self.H
        self.P = I_KH @ self.P @ I_KH.T + K @ self.R @ K.T
        self.log_likelihood += stats.multivariate_normal.logpdf(y.flatten(), mean=None, cov=S)


def kalman_nll(theta, measurements, dt=0.1):
    q, r = np.exp(theta)
    Q = q * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
    kf = KalmanFilter(
        F=np.array([[1, dt], [0, 1]]), H=np.array([1, 0]).reshape(1, 2), Q=Q, R=np.array([[r]])
    )
    for z in measurements:
        kf.predict()
        kf.update(z)
    return -kf.log_likelihood


def kalman_track(kf, zs):
    xs, covs = [], []
    for z in zs:
        kf.predict()
        kf.update(z)
        xs.append(kf.x.copy())
        covs.append(np.diag(kf.P))
    return np.array(xs).squeeze(), np.array(covs)


def case_kalman():
    kf = KalmanFilter(F=np.array([[1, 0.1], [0, 1]]), H=np.array([[1, 0]]))
    return dict(
        fn=kalman_nll,
        args=(np.array([0.1, -1.0]), [0.1, 0.3, None, 0.2, 0.7]),
        wrt=0,
        step=kalman_track,
        step_args=(kf, np.random.randn(5)),
    )


# 12. A Gaussian process with kernel objects and priors
class Kernel:
    def __add__(self, other):
        return SumKernel(self, other)


class SumKernel(Kernel):
    def __init__(self, *parts):
        self.parts = parts

    def __call__(self, X, Y):
        return sum(k(X, Y) for k in self.parts)


class RBF(Kernel):
    def __init__(self, length_scale, variance=1.0):
        self.length_scale, self.variance = length_scale, variance

    def __call__(self, X, Y):
        return self.variance * np.exp(
            -0.5 * cdist(X / self.length_scale, Y / self.length_scale, metric="sqeuclidean")
        )


class Linear(Kernel):
    def __init__(self, c):
        self.c = c

    def __call__(self, X, Y):
        return self.c * np.inner(X, Y)


class GPRegressor:
    def __init__(self, X, y):
        self.X_train_, self.y_train_ = np.asarray(X), np.asarray(y)
        self.n_evals = 0

    def neg_log_posterior(self, theta):
        self.n_evals += 1
        ell, var, c, noise = np.exp(theta)
        self.kernel_ = RBF(ell, var) + Linear(c)
        K = self.kernel_(self.X_train_, self.X_train_)
        K[np.diag_indices_from(K)] += noise
        try:
            self.L_ = linalg.cholesky(K, lower=True)
        except np.linalg.LinAlgError:
            return np.inf
        self.alpha_ = linalg.cho_solve((self.L_, True), self.y_train_)
        ll = (
            -0.5 * self.y_train_.dot(self.alpha_)
            - np.log(np.diag(self.L_)).sum()
            - len(K) / 2 * math.log(2 * math.pi)
        )
        return -(
            ll + stats.gamma(a=2, scale=1).logpdf(ell) + stats.norm.logpdf(theta[1:], 0, 3).sum()
        )


def case_gaussian_process():
    return dict(
        fn=GPRegressor.neg_log_posterior,
        args=(GPRegressor(np.random.randn(6, 2), np.random.randn(6)), np.array([0.1, 0.2, -1, -2])),
        wrt="theta",
    )


# 13. A Gaussian mixture by EM
class GMM:
    def __init__(self, k, X):
        self.k = k
        self.phi = np.full(shape=k, fill_value=1 / k)
        self.mu = [X[i].copy() for i in np.random.choice(len(X), k, replace=False)]
        self.sigma = [np.cov(X.T) for _ in range(k)]
        self.log_likelihoods, self.converged = [], False

    def joint(self, X):
        likelihood = np.zeros((len(X), self.k))
        for i in range(self.k):
            distribution = stats.multivariate_normal(mean=self.mu[i], cov=self.sigma[i])
            likelihood[:, i] = distribution.pdf(X)
        return likelihood * self.phi

    def log_likelihood(self, X):
        return np.log(self.joint(X).sum(axis=1)).sum()

    def fit(self, X, max_iter=4, tol=1e-3):
        for it in range(max_iter):
            numerator = self.joint(X)
            self.weights = numerator / numerator.sum(axis=1)[:, np.newaxis]
            self.phi = self.weights.mean(axis=0)
            for i in range(self.k):
                weight = self.weights[:, [i]]
                self.mu[i] = (X * weight).sum(axis=0) / weight.sum()
                self.sigma[i] = np.cov(
                    X.T, aweights=(weight / weight.sum()).flatten(), bias=True
                ) + 1e-3 * np.eye(2)
            self.log_likelihoods.append(self.log_likelihood(X))
            if (
                len(self.log_likelihoods) > 1
                and abs(self.log_likelihoods[-1] - self.log_likelihoods[-2]) < tol
            ):
                self.converged = True
                break
        return self


def case_mixture():
    X = np.concatenate([np.random.randn(6, 2), np.random.randn(6, 2) + 3])
    gmm = GMM(2, X)
    return dict(
        fn=GMM.log_likelihood,
        args=(gmm, X),
        wrt=("self.mu", "self.phi"),
        step=GMM.fit,
        step_args=(gmm, X),
    )


# 14. A hidden Markov model, in dicts of names and in arrays
def hmm_forward(observations, states, start_p, trans_p, emit_p):
    fwd = [{}]
    for s in states:
        fwd[0][s] = start_p[s] * emit_p[s][observations[0]]
    for t in range(1, len(observations)):
        fwd.append({})
        for s in states:
            fwd[t][s] = (
                sum(fwd[t - 1][prev] * trans_p[prev][s] for prev in states)
                * emit_p[s][observations[t]]
            )
    return math.log(sum(fwd[-1].values()))


def baum_welch(V, a, b, initial):
    T, M = V.shape[0], a.shape[0]
    alpha, beta = np.zeros((T, M)), np.ones((T, M))
    alpha[0, :] = initial * b[:, V[0]]
    for t in range(1, T):
        for j in range(M):
            alpha[t, j] = alpha[t - 1].dot(a[:, j]) * b[j, V[t]]
    for t in range(T - 2, -1, -1):
        beta[t] = a @ (beta[t + 1] * b[:, V[t + 1]])
    xi = np.empty((M, M, T - 1))
    for t in range(T - 1):
        xi[:, :, t] = alpha[t][:, None] * a * b[:, V[t + 1]] * beta[t + 1]
        xi[:, :, t] /= xi[:, :, t].sum()
    gamma = np.sum(xi, axis=1)
    a[:] = np.sum(xi, 2) / np.sum(gamma, axis=1).reshape((-1, 1))
    gamma = np.hstack((gamma, np.sum(xi[:, :, T - 2], axis=0).reshape((-1, 1))))
    for l in range(b.shape[1]):
        b[:, l] = np.sum(gamma[:, V == l], axis=1)
    b /= np.sum(gamma, axis=1).reshape((-1, 1))
    return {"a": a, "b": b, "loglik": np.log(alpha[-1].sum())}


def case_hmm():
    trans = {"Rain": {"Rain": 0.7, "Sun": 0.3}, "Sun": {"Rain": 0.4, "Sun": 0.6}}
    emit = {
        "Rain": {"walk": 0.1, "shop": 0.4, "clean": 0.5},
        "Sun": {"walk": 0.6, "shop": 0.3, "clean": 0.1},
    }
    arrays = (
        np.array([0, 1, 2, 2, 0, 1]),
        np.array([[0.7, 0.3], [0.4, 0.6]]),
        np.array([[0.1, 0.4, 0.5], [0.6, 0.3, 0.1]]),
        np.array([0.5, 0.5]),
    )
    return dict(
        fn=hmm_forward,
        args=(
            ("walk", "shop", "clean", "walk"),
            ("Rain", "Sun"),
            {"Rain": 0.6, "Sun": 0.4},
            trans,
            emit,
        ),
        wrt=("trans_p", "emit_p"),
        step=baum_welch,
        step_args=arrays,
    )


# 15. PCA by sorted eigenpairs
class PCA:
    def __init__(self, n_components):
        self.n_components = n_components
        self.components = self.mean = None

    def fit(self, X):
        self.mean = np.mean(X, axis=0)
        eig_vals, eig_vecs = np.linalg.eig(np.cov((X - self.mean).T))
        eig_pairs = [(np.abs(eig_vals[i]), eig_vecs[:, i]) for i in range(len(eig_vals))]
        eig_pairs.sort(key=lambda pair: pair[0], reverse=True)
        self.explained_variance_ratio_ = [v / sum(eig_vals) for v in sorted(eig_vals, reverse=True)]
        self.components = np.column_stack([vec for _, vec in eig_pairs[: self.n_components]])
        return self

    def transform(self, X):
        return (X - self.mean).dot(self.components)

    def inverse_transform(self, Z):
        return Z.dot(self.components.T) + self.mean


def reconstruction_error(scales, X):
    X = X * scales
    pca = PCA(n_components=2).fit(X)
    print("explained:", np.round(np.cumsum(pca.explained_variance_ratio_), 3))
    return np.linalg.norm(X - pca.inverse_transform(pca.transform(X)), "fro") ** 2 / X.size


def case_pca():
    return dict(
        fn=reconstruction_error,
        args=(np.array([1.0, 2.0, 0.5, 1.5]), np.random.randn(9, 4)),
        wrt="scales",
    )


# 16. An epidemic fitted by Runge-Kutta
SIRParams = namedtuple("SIRParams", ["beta", "gamma"])


def sir(t, y, beta, gamma, N=1000):
    S, I, R = y
    if t > 2.6:  # lockdown
        beta *= 0.5
    return [-beta * S * I / N, beta * S * I / N - gamma * I, gamma * I]


def rk4(f, t_span, y0, h, args=()):
    t, t_end = t_span
    ts, ys = [t], [np.array(y0, dtype=float)]
    F = lambda t, y: np.asarray(f(t, y, *args))
    while t < t_end - 1e-12:
        y = ys[-1]
        h = min(h, t_end - t)
        k1 = F(t, y)
        k2 = F(t + h / 2, y + h / 2 * k1)
        k3 = F(t + h / 2, y + h / 2 * k2)
        k4 = F(t + h, y + h * k3)
        t += h
        ts.append(t)
        ys.append(y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4))
    return np.array(ts), np.array(ys)


def sir_misfit(p, days, cases):
    ts, ys = rk4(sir, (0, days[-1]), [990, 10, 0], 0.4, args=p)
    return -np.sum(stats.poisson.logpmf(cases, np.interp(days, ts, ys[:, 1])))


def case_epidemic():
    return dict(
        fn=sir_misfit,
        args=(SIRParams(0.8, 0.2), np.arange(1.0, 6.0), np.array([17, 30, 45, 52, 60])),
        wrt="p",
    )


# 17. A network as lists of weights, trained a sample at a time
class Network(object):
    def __init__(self, sizes):
        self.num_layers = len(sizes)
        self.biases = [np.random.randn(y, 1) for y in sizes[1:]]
        self.weights = [np.random.randn(y, x) / np.sqrt(x) for x, y in zip(sizes[:-1], sizes[1:])]

    def feedforward(self, a):
        for b, w in zip(self.biases, self.weights):
            a = sigmoid(np.dot(w, a) + b)
        return a

    def total_cost(self, data, lmbda):
        cost = 0.0
        for x, y in data:
            a = self.feedforward(x)
            cost += np.sum(np.nan_to_num(-y * np.log(a) - (1 - y) * np.log(1 - a))) / len(data)
        return cost + 0.5 * (lmbda / len(data)) * sum(np.linalg.norm(w) ** 2 for w in self.weights)

    def backprop(self, x, y):
        nabla_b, nabla_w = [None] * len(self.biases), [None] * len(self.weights)
        activations = [x]
        for b, w in zip(self.biases, self.weights):
            activations.append(sigmoid(np.dot(w, activations[-1]) + b))
        delta = activations[-1] - y
        for l in range(1, self.num_layers):
            nabla_b[-l] = delta
            nabla_w[-l] = np.dot(delta, activations[-l - 1].transpose())
            delta = (
                np.dot(self.weights[-l].transpose(), delta)
                * activations[-l - 1]
                * (1 - activations[-l - 1])
            )
        return nabla_b, nabla_w

    def epoch(self, training_data, mini_batch_size, eta):
        n = len(training_data)
        random.shuffle(training_data)
        for mini_batch in [
            training_data[k : k + mini_batch_size] for k in range(0, n, mini_batch_size)
        ]:
            nabla_b = [np.zeros(b.shape) for b in self.biases]
            nabla_w = [np.zeros(w.shape) for w in self.weights]
            for x, y in mini_batch:
                db, dw = self.backprop(x, y)
                nabla_b = [nb + d for nb, d in zip(nabla_b, db)]
                nabla_w = [nw + d for nw, d in zip(nabla_w, dw)]
            self.weights = [
                w - (eta / len(mini_batch)) * nw for w, nw in zip(self.weights, nabla_w)
            ]
            self.biases = [b - (eta / len(mini_batch)) * nb for b, nb in zip(self.biases, nabla_b)]
        correct = sum(int(np.argmax(self.feedforward(x)) == np.argmax(y)) for x, y in training_data)
        print("Epoch complete: {0} / {1}".format(correct, n))


def case_network():
    net, data = (
        Network([3, 4, 2]),
        [(np.random.randn(3, 1), np.eye(2)[:, [i % 2]]) for i in range(4)],
    )
    return dict(
        fn=Network.total_cost,
        args=(net, data, 0.5),
        wrt="self",
        step=Network.epoch,
        step_args=(net, data, 2, 0.5),
    )


# 18. Logistic regression as an estimator
def batch_iterator(X, y, batch_size):
    idx = np.arange(X.shape[0])
    np.random.shuffle(idx)
    for begin in np.arange(0, X.shape[0], batch_size):
        rows = idx[begin : min(begin + batch_size, X.shape[0])]
        yield X[rows], y[rows]


class LogisticRegression:
    def __init__(self, lr=0.1, n_iters=3, penalty="l2", C=1.0, verbose=True):
        self.lr, self.n_iters, self.penalty, self.C, self.verbose = lr, n_iters, penalty, C, verbose
        self.theta = None

    def _add_intercept(self, X):
        return np.c_[np.ones(X.shape[0]), X]

    def cost(self, theta, X, y):
        if not isinstance(X, np.ndarray):
            X = np.array(X)
        classes, counts = np.unique(y, return_counts=True)
        assert len(classes) == 2, "two classes only"
        w = (len(y) / (2 * counts))[y]
        h = sigmoid(self._add_intercept(X) @ theta)
        order = {"l1": 1, "l2": 2}[self.penalty.lower()]
        return (
            np.average(-y * np.log(h) - (1 - y) * np.log(1 - h), weights=w)
            + np.linalg.norm(theta[1:], ord=order) ** order / self.C
        )

    def fit(self, X, y):
        start = time.time()
        self.theta = np.zeros(X.shape[1] + 1)
        self.costs_ = []
        for i in range(self.n_iters):
            for xb, yb in batch_iterator(X, y, 4):
                xb = self._add_intercept(xb)
                self.theta -= self.lr * xb.T @ (sigmoid(xb @ self.theta) - yb) / yb.size
            self.costs_.append(self.cost(self.theta, X, y))
            if self.verbose and i % 2 == 0:
                print("iteration %d: cost %f" % (i, self.costs_[-1]))
        elapsed = time.time() - start
        predictions = [1 if p > 0.5 else 0 for p in sigmoid(self._add_intercept(X) @ self.theta)]
        return np.mean(predictions == y)


def case_logistic():
    model, X, y = (
        LogisticRegression(),
        np.random.randn(10, 3),
        np.array([0, 1, 1, 0, 1, 1, 1, 0, 1, 0]),
    )
    return dict(
        fn=LogisticRegression.cost,
        args=(model, np.random.randn(4), X, y),
        wrt="theta",
        step=LogisticRegression.fit,
        step_args=(model, X, y),
    )


# 19. Q-learning with a replay buffer and a target network
Transition = namedtuple("Transition", "state action reward next_state done")


class DQNAgent:
    def __init__(self):
        self.memory = deque(maxlen=20)
        self.gamma, self.epsilon, self.batch_size = 0.95, 0.5, 4
        self.online = {"W1": np.random.randn(3, 5), "b1": np.zeros(5), "W2": np.random.randn(5, 2)}
        self.target = copy.deepcopy(self.online)

    def q(self, net, s):
        return np.tanh(s @ net["W1"] + net["b1"]) @ net["W2"]

    def act(self, state):
        if np.random.rand() <= self.epsilon:
            return random.randrange(2)
        return int(np.argmax(self.q(self.online, state)))

    def td_loss(self):
        batch = Transition(*zip(*random.sample(self.memory, self.batch_size)))
        states, next_states = np.stack(batch.state), np.stack(batch.next_state)
        targets = np.array(batch.reward) + self.gamma * np.amax(
            self.q(self.target, next_states), axis=1
        ) * (1 - np.array(batch.done))
        error = self.q(self.online, states)[np.arange(self.batch_size), batch.action] - targets
        return np.where(np.abs(error) < 1, 0.5 * error**2, np.abs(error) - 0.5).mean()


def case_dqn():
    agent, env = DQNAgent(), Corridor()
    state = env.reset()
    for _ in range(10):
        action = agent.act(state)
        nxt, reward, done, _ = env.step(action)
        agent.memory.append(Transition(state, action, reward, nxt, done))
        state = env.reset() if done else nxt
    return dict(fn=DQNAgent.td_loss, args=(agent,), wrt="self.online")


# 20. Matrix factorisation over the ratings that there are
class MF:
    def __init__(self, R, K=2, alpha=0.05, beta=0.02):
        self.R, self.K, self.alpha, self.beta = R, K, alpha, beta
        self.num_users, self.num_items = R.shape
        self.P = np.random.normal(scale=1.0 / K, size=(self.num_users, K))
        self.Q = np.random.normal(scale=1.0 / K, size=(self.num_items, K))
        self.b_u, self.b_i = np.zeros(self.num_users), np.zeros(self.num_items)
        self.b = np.mean(R[np.where(R != 0)])
        self.training_process = []

    def full_matrix(self):
        return self.b + self.b_u[:, np.newaxis] + self.b_i[np.newaxis, :] + self.P.dot(self.Q.T)

    def rmse(self):
        xs, ys = self.R.nonzero()
        predicted = self.full_matrix()
        error = 0
        for x, y in zip(xs, ys):
            error += pow(self.R[x, y] - predicted[x, y], 2)
        return np.sqrt(error / len(xs))

    def sgd(self):
        samples = [
            (i, j, self.R[i, j])
            for i in range(self.num_users)
            for j in range(self.num_items)
            if self.R[i, j] > 0
        ]
        np.random.shuffle(samples)
        for i, j, r in samples:
            e = r - (self.b + self.b_u[i] + self.b_i[j] + self.P[i, :].dot(self.Q[j, :].T))
            self.b_u[i] += self.alpha * (e - self.beta * self.b_u[i])
            self.b_i[j] += self.alpha * (e - self.beta * self.b_i[j])
            P_i = self.P[i, :][:]
            self.P[i, :] += self.alpha * (e * self.Q[j, :] - self.beta * self.P[i, :])
            self.Q[j, :] += self.alpha * (e * P_i - self.beta * self.Q[j, :])
        self.training_process.append((len(self.training_process), self.rmse()))


def case_factorisation():
    mf = MF(np.array([[5, 3, 0, 1], [4, 0, 0, 1], [1, 1, 0, 5], [0, 1, 5, 4]]))
    return dict(
        fn=MF.rmse, args=(mf,), wrt=("self.P", "self.Q", "self.b_u"), step=MF.sgd, step_args=(mf,)
    )
