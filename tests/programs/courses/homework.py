"""Ten models as they are left in a notebook on the night before a deadline."""

import itertools
import logging
import math
import random
import sys
import time
import warnings
from collections import Counter, defaultdict

import numpy as np
import scipy.optimize
import scipy.signal
import scipy.sparse
import scipy.stats as st
from numpy import dot, exp, log
from numpy.random import randn

log_ = logging.getLogger("homework")


# 1. A scalar autograd engine and a neuron on top of it
class Value:
    def __init__(self, data, _children=(), _op=""):
        self.data = data
        self.grad = 0
        self._backward = lambda: None
        self._prev = list(_children)
        self._op = _op

    def __add__(self, other):
        other = other if isinstance(other, Value) else Value(other)
        out = Value(self.data + other.data, (self, other), "+")

        def _backward():
            self.grad += out.grad
            other.grad += out.grad

        out._backward = _backward
        return out

    def __mul__(self, other):
        other = other if isinstance(other, Value) else Value(other)
        out = Value(self.data * other.data, (self, other), "*")

        def _backward():
            self.grad += other.data * out.grad
            other.grad += self.data * out.grad

        out._backward = _backward
        return out

    __radd__ = __add__

    def tanh(self):
        t = (math.exp(2 * self.data) - 1) / (math.exp(2 * self.data) + 1)
        out = Value(t, (self,), "tanh")

        def _backward():
            self.grad += (1 - t**2) * out.grad

        out._backward = _backward
        return out

    def backward(self):
        topo, visited = [], set()

        def build(v):
            if v not in visited:
                visited.add(v)
                for child in v._prev:
                    build(child)
                topo.append(v)

        build(self)
        self.grad = 1
        for v in reversed(topo):
            v._backward()


def neuron_graph(w, xs, ys):
    params = [Value(wi) for wi in w]
    errors = [
        sum((wi * xi for wi, xi in zip(params, x)), params[-1]).tanh() + -y for x, y in zip(xs, ys)
    ]
    return sum(e * e for e in errors), params


def neuron_loss(w, xs, ys):
    return neuron_graph(w, xs, ys)[0].data


def neuron_step(w, xs, ys):
    loss, params = neuron_graph(w, xs, ys)
    loss.backward()
    for i, p in enumerate(params):
        w[i] -= 0.05 * p.grad
    return loss.data


def case_autograd():
    args = [0.3, -0.2, 0.1], [[2.0, 3.0], [3.0, -1.0]], [1.0, -1.0]
    return dict(fn=neuron_loss, args=args, wrt="w", step=neuron_step, step_args=args)


# 2. A sparse autoencoder carried over from MATLAB, on np.matrix
def autoencoder_cost(theta, visible, hidden, data, lam=1e-3, rho=0.1, beta=3):
    W1 = np.matrix(np.reshape(theta[: hidden * visible], (hidden, visible), order="F"))
    W2 = np.matrix(
        theta[hidden * visible : 2 * hidden * visible].reshape((visible, hidden), order="F")
    )
    b1, b2 = theta[2 * hidden * visible : -visible], theta[-visible:]
    m = np.size(data, 1)
    a2 = 1.0 / (1 + exp(-(W1 * data + np.tile(b1, (m, 1)).T)))
    h = 1.0 / (1 + exp(-(W2 * a2 + np.tile(b2, (m, 1)).T)))
    rho_hat = np.sum(a2, 1) / m
    KL = rho * log(rho / rho_hat) + (1 - rho) * log((1 - rho) / (1 - rho_hat))
    return (
        np.sum(np.power(h - data, 2)) / (2 * m)
        + lam / 2 * (np.sum(np.multiply(W1, W1)) + np.sum(np.square(W2)))
        + beta * KL.sum()
    )


def case_matlab_autoencoder():
    return dict(
        fn=autoencoder_cost, args=(randn(31) * 0.5, 4, 3, np.random.rand(4, 6)), wrt="theta"
    )


# 3. A convolution by a generator of regions and by scipy.signal, with a timer and a progress line
class Conv3x3:
    def __init__(self, n):
        self.num_filters = n
        self.filters = randn(n, 3, 3) / 3

    def iterate_regions(self, image):
        h, w = image.shape
        for i, j in itertools.product(range(h - 2), range(w - 2)):
            yield image[i : (i + 3), j : (j + 3)], i, j

    def forward(self, input):
        self.last_input = input
        output = np.zeros((input.shape[0] - 2, input.shape[1] - 2, self.num_filters))
        for im_region, i, j in self.iterate_regions(input):
            output[i, j] = np.sum(im_region * self.filters, axis=(1, 2))
        return output


_rs = np.random.RandomState(3)
conv = Conv3x3.__new__(Conv3x3)
conv.num_filters, conv.filters = 2, _rs.randn(2, 3, 3) / 3
dense = _rs.randn(8, 3) / 3
num_correct = 0


def cnn_forward(image, label):
    global num_correct
    feat = conv.forward(image / 255 - 0.5)
    out = exp(dot(feat.flatten(), dense))
    out = out / np.sum(out, axis=0)
    num_correct += 1 if np.argmax(out) == label else 0
    return -log(out[label]), out, feat


def cnn_loss(image, label):
    return cnn_forward(image, label)[0]


def cnn_train(images, labels, lr=0.05):
    global dense
    t0 = time.perf_counter()
    for i, (im, label) in enumerate(zip(images, labels)):
        l, out, feat = cnn_forward(im, label)
        out[label] -= 1
        d_feat = (dense @ out).reshape(feat.shape)
        dense = dense - lr * feat.reshape(-1, 1) * out
        for f in range(conv.num_filters):
            conv.filters[f] -= lr * scipy.signal.correlate2d(
                conv.last_input, d_feat[:, :, f], "valid"
            )
        sys.stdout.write("\r[%-4s] loss %.3f" % ("=" * (i + 1), l))
        sys.stdout.flush()
    log_.debug("took %.2f s", time.perf_counter() - t0)


def case_region_cnn():
    images = np.random.randint(0, 256, (3, 4, 4)).astype(np.uint8)
    return dict(
        fn=cnn_loss,
        args=(images[0], 1),
        wrt=("conv.filters", "dense"),
        step=cnn_train,
        step_args=(images, np.array([0, 2, 1])),
    )


# 4. t-SNE with its bisection for the perplexity
def Hbeta(D=np.array([]), beta=1.0):
    P = np.exp(-D.copy() * beta)
    sumP = sum(P)
    return np.log(sumP) + beta * np.sum(D * P) / sumP, P / sumP


def tsne_cost(Y, X, perplexity=3.0):
    (n, d) = X.shape
    sum_X = np.sum(np.square(X), 1)
    D = np.add(np.add(-2 * np.dot(X, X.T), sum_X).T, sum_X)
    P, beta = np.zeros((n, n)), np.ones((n, 1))
    for i in range(n):
        betamin, betamax = None, None
        others = np.concatenate((np.r_[0:i], np.r_[i + 1 : n]))
        H, thisP = Hbeta(D[i, others], beta[i])
        tries = 0
        while np.abs(H - np.log(perplexity)) > 1e-5 and tries < 50:
            if H > np.log(perplexity):
                betamin = beta[i].copy()
                beta[i] = beta[i] * 2.0 if betamax is None else (beta[i] + betamax) / 2.0
            else:
                betamax = beta[i].copy()
                beta[i] = beta[i] / 2.0 if betamin is None else (beta[i] + betamin) / 2.0
            H, thisP = Hbeta(D[i, others], beta[i])
            tries += 1
        P[i, others] = thisP
    print("Mean value of sigma: %f" % np.mean(np.sqrt(1 / beta)))
    P = np.maximum((P + np.transpose(P)) / (2 * n), 1e-12)
    num = 1.0 / (1.0 + ((Y[:, None] - Y) ** 2).sum(-1))
    num[range(n), range(n)] = 0.0
    return np.sum(P * np.log(P / np.maximum(num / np.sum(num), 1e-12)))


def case_tsne():
    return dict(fn=tsne_cost, args=(randn(5, 2), randn(5, 3)), wrt="Y")


# 5. A recursive network over parse trees
class Node:
    def __init__(self, label, word=None, left=None, right=None):
        self.label, self.word, self.left, self.right = label, word, left, right
        self.parent = None
        self.isLeaf = word is not None
        self.fprop = False
        for child in filter(None, (left, right)):
            child.parent = self


class RNTN:
    def __init__(self, words, dim=3):
        self.vocab = defaultdict(lambda: 0, {w: i + 1 for i, w in enumerate(words)})
        self.L, self.W, self.Ws = randn(dim, len(words) + 1), randn(dim, 2 * dim) / 2, randn(2, dim)
        self.stack = [self.L, self.W, self.Ws]
        self.confusion = np.zeros((2, 2), dtype=int)

    def forwardProp(self, node):
        cost = 0.0
        if node.isLeaf:
            node.hActs = self.L[:, self.vocab[node.word.lower()]]
        else:
            for child in (node.left, node.right):
                if not child.fprop:
                    cost += self.forwardProp(child)
            node.hActs = np.tanh(dot(self.W, np.hstack([node.left.hActs, node.right.hActs])))
        node.probs = dot(self.Ws, node.hActs)
        node.probs -= np.max(node.probs)
        node.probs = exp(node.probs) / np.sum(exp(node.probs))
        self.confusion[node.label, np.argmax(node.probs)] += 1
        return cost - log(node.probs[node.label])

    def cost(self, trees):
        self.L, self.W, self.Ws = self.stack
        return sum(map(self.forwardProp, trees)) / float(len(trees))


def case_tree_network():
    tree = Node(1, left=Node(0, "Not"), right=Node(0, left=Node(1, "very"), right=Node(0, "bad")))
    return dict(
        fn=RNTN.cost, args=(RNTN(["not", "bad", "good"]), [tree, Node(1, "good")]), wrt="self.stack"
    )


# 6. A Bayesian line fit and its Metropolis sampler
data = dict(x=np.linspace(0, 1, 8), y=np.linspace(0, 1, 8) * 2 + _rs.randn(8) * 0.3)
accepted, rejected = [], []


def lnprior(theta):
    m, b, sigma = theta
    if sigma <= 0 or not -10 < m < 10:
        return -np.inf
    return st.halfcauchy.logpdf(sigma, scale=2) + log(st.norm(0, 10).pdf(b))


def lnprob(theta):
    lp = lnprior(theta)
    if not np.isfinite(lp):
        return -np.inf
    with np.errstate(divide="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return lp + np.sum(
            st.t.logpdf(data["y"], 4, loc=np.polyval(theta[:2], data["x"]), scale=theta[-1])
        )


def metropolis(start, iterations):
    x = start
    chain = [x]
    for i in range(iterations):
        x_new = x + st.norm(0, 0.2).rvs(3)
        if np.random.uniform(0, 1) < min(1, exp(lnprob(x_new) - lnprob(x))):
            x = x_new
            accepted.append(x_new)
        else:
            rejected.append(x_new)
        chain.append(x)
    print("acceptance rate: {:.0%}".format(len(accepted) / (len(accepted) + len(rejected))))
    return np.percentile(np.array(chain)[iterations // 4 :], [16, 50, 84], axis=0)


def case_metropolis():
    theta = np.array([1.5, 0.1, 0.5])
    return dict(fn=lnprob, args=(theta,), wrt=0, step=metropolis, step_args=(theta, 20))


# 7. A graph network on a sparse adjacency matrix
def normalize_adj(edges, n):
    A = scipy.sparse.coo_matrix((np.ones(len(edges)), (edges[:, 0], edges[:, 1])), shape=(n, n))
    A = A + A.T + scipy.sparse.eye(n)
    d = scipy.sparse.diags(np.power(np.array(A.sum(1)), -0.5).flatten())
    return d.dot(A).dot(d).tocsr()


class GCN:
    count = 0

    def __init__(self, A, **kwargs):
        self.__dict__.update(kwargs)
        self.A = A
        self.W = [randn(3, self.hidden), randn(self.hidden, 2)]

    def __call__(self, X, labels, train_nodes):
        GCN.count += 1
        H = X
        for k, W in enumerate(self.W):
            H = H * np.random.binomial(1, 1 - self.dropout, H.shape) / (1 - self.dropout)
            H = self.A.dot(H.dot(W))
            if W is not self.W[-1]:
                H *= H > 0
        self.embedding = H
        P = np.apply_along_axis(lambda r: exp(r) / exp(r).sum(), 1, H)
        mask = np.isin(np.arange(len(X)), train_nodes)
        return -np.mean(log(P[mask, labels[mask]]))


def case_graph_network():
    A = normalize_adj(np.array([[0, 1], [1, 2], [2, 3], [3, 4], [0, 2]]), 5)
    return dict(
        fn=GCN.__call__,
        args=(GCN(A, hidden=4, dropout=0.2), randn(5, 3), np.array([0, 0, 1, 1, 1]), [0, 4]),
        wrt="self.W",
    )


# 8. A restricted Boltzmann machine, with its bias in the first row and column
class RBM:
    def __init__(self, nv, nh):
        self.weights = np.insert(np.insert(randn(nv, nh) * 0.3, 0, 0, axis=0), 0, 0, axis=1)
        self.best, self.patience = float("inf"), 0

    def free_energy(self, v):
        v = np.insert(v, 0, 1, axis=1)
        act = dot(v, self.weights)
        return (-act[:, 0] - np.log1p(exp(act[:, 1:])).sum(1)).mean()

    def train(self, data, max_epochs=5, lr=0.1):
        logistic = np.vectorize(lambda x: 1.0 / (1 + math.exp(-x)))
        data = np.insert(data, 0, 1, axis=1)
        for epoch in range(max_epochs):
            pos = logistic(dot(data, self.weights))
            pos[:, 0] = 1
            states = pos > np.random.rand(*pos.shape)
            visible = logistic(dot(states, self.weights.T))
            visible[:, 0] = 1
            step = dot(data.T, pos) - dot(visible.T, logistic(dot(visible, self.weights)))
            if not hasattr(self, "velocity"):
                self.velocity = np.zeros(self.weights.shape)
            self.velocity = (0.5 if epoch < 2 else 0.9) * self.velocity + lr * step / data.shape[0]
            self.weights += self.velocity
            error = np.sum((data - visible) ** 2)
            if error < self.best:
                self.best, self.best_weights, self.patience = error, self.weights.copy(), 0
            else:
                self.patience += 1
                if self.patience > 2:
                    print(
                        "Early stopping at epoch "
                        + str(epoch)
                        + ", error is "
                        + str(round(error, 3))
                    )
                    break


def case_boltzmann():
    rbm, v = RBM(4, 2), np.random.randint(2, size=(5, 4))
    return dict(
        fn=RBM.free_energy, args=(rbm, v), wrt="self.weights", step=RBM.train, step_args=(rbm, v)
    )


# 9. k-means with lists of clusters
def closest(sample, centroids):
    best, best_dist = None, float("inf")
    for i, c in enumerate(centroids):
        d = math.sqrt(sum([(a - b) ** 2 for a, b in zip(sample, c)]))
        if d < best_dist:
            best, best_dist = i, d
    return best


def inertia(centroids, X):
    clusters = [[] for _ in centroids]
    for x in X:
        clusters[closest(x, centroids)].append(x)
    return sum(
        ((np.array(pts) - c) ** 2).sum() for pts, c in zip(clusters, centroids) if len(pts) > 0
    )


def kmeans(X, k):
    centroids = X[random.sample(range(len(X)), k)]
    old = None
    while old is None or not np.allclose(old, centroids):
        old = centroids.copy()
        labels = np.array([closest(x, centroids) for x in X])
        centroids = np.array(
            [X[labels == j].mean(axis=0) if np.any(labels == j) else old[j] for j in range(k)]
        )
    return centroids, labels


def case_kmeans():
    X = np.r_[randn(4, 2), randn(4, 2) + 4]
    return dict(
        fn=inertia,
        args=(np.array([[0.0, 0.0], [3.0, 3.0]]), X),
        wrt="centroids",
        step=kmeans,
        step_args=(X, 2),
    )


# 10. A log-linear tagger with features in a dict
TAGS = ["N", "V"]


def features(words, i, prev, tag):
    feats = Counter()
    feats["tag=%s,prev=%s" % (tag, prev)] += 1
    feats[f"tag={tag},suffix={words[i][-1:]}"] += 1
    if words[i].istitle():
        feats["title," + tag] += 1
    return feats


def score(w, *where):
    return sum(w.get(f, 0.0) * n for f, n in features(*where).items())


def crf_nll(w, sentence):
    words, gold = zip(*[token.split("/") for token in sentence.split()])
    alpha = {"<s>": 0.0}
    for i in range(len(words)):
        alpha = {
            t: np.logaddexp.reduce([a + score(w, words, i, p, t) for p, a in alpha.items()])
            for t in TAGS
        }
    top = max(alpha.values())
    logZ = top + math.log(math.fsum(math.exp(a - top) for a in alpha.values()))
    return logZ - sum(
        score(w, words, i, p, t) for i, (p, t) in enumerate(zip(("<s>",) + gold, gold))
    )


def perceptron_step(w, sentence):
    prev, mistakes = "<s>", 0
    words, gold = zip(*[token.split("/") for token in sentence.split()])
    for i, truth in enumerate(gold):
        guess = max(TAGS, key=lambda t: score(w, words, i, prev, t))
        if guess != truth:
            mistakes += 1
            for f in features(words, i, prev, truth):
                w[f] += 1.0
            for f in features(words, i, prev, guess):
                w[f] -= 1.0
        prev = truth
    return mistakes


def case_tagger():
    words = "Dogs chase cats".split()
    w = {
        f: random.gauss(0, 1)
        for i in range(3)
        for p in ["<s>", *TAGS]
        for t in TAGS
        for f in features(words, i, p, t)
    }
    args = w, "Dogs/N chase/V cats/N"
    return dict(fn=crf_nll, args=args, wrt="w", step=perceptron_step, step_args=args)
