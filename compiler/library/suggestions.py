"""What to try in place of a function that the library does not have."""

from __future__ import annotations

from ..ir.value import SUGGESTIONS

_ADVICE = {
    "np.fft.fft np.fft.ifft np.fft.rfft np.fft.irfft np.fft.fft2 np.fft.ifft2 np.fft.rfft2 "
    "np.fft.irfft2 np.fft.fftn np.fft.ifftn np.fft.rfftn np.fft.irfftn": (
        "There are no complex numbers. Multiply by matrices of cosines and sines, or filter with "
        "np.convolve."
    ),
    "np.angle np.sort_complex np.roots": (
        "There are no complex numbers. Keep the real and imaginary parts in two arrays, with "
        "np.hypot and np.arctan2 for the polar form."
    ),
    "scipy.linalg.eig scipy.linalg.eigvals": "Its result is complex. Use np.linalg.eig or eigh.",
    "scipy.linalg.logm scipy.linalg.fractional_matrix_power": (
        "For a symmetric matrix, it is `v * f(w) @ v.T`, with `w, v = np.linalg.eigh(a)`."
    ),
    "scipy.spatial.distance.euclidean": "Use np.linalg.norm.",
    "scipy.special.comb scipy.special.binom": "Use scipy.special.gammaln.",
    "scipy.special.kl_div": "It is `scipy.special.rel_entr(x, y) - x + y`.",
    "scipy.signal.fftconvolve scipy.signal.oaconvolve": "Use scipy.signal.convolve.",
    "scipy.spatial.distance.squareform": "For the square matrix, use `cdist(x, x)`.",
    "np.linalg.tensorsolve np.linalg.tensorinv": "Reshape to a matrix, and use np.linalg.solve.",
    "np.lib.stride_tricks.as_strided": "Use np.lib.stride_tricks.sliding_window_view.",
    "np.apply_over_axes": "Give the reduction a tuple of axes, and `keepdims=True`.",
    "np.histogram2d np.histogramdd": "Use np.digitize on each axis, then np.add.at.",
    "np.poly1d": "Keep the coefficients in an array, and use np.polyval.",
    "np.polyint": "Divide by `np.arange(len(p), 0, -1)`, and append the constant.",
    "np.polymul": "Use np.convolve.",
    "np.polyadd np.polysub": "Pad the shorter polynomial with np.pad, then add.",
    "np.unique_all np.unique_counts np.unique_inverse np.unique_values": "Use np.unique.",
    "np.nextafter np.spacing np.frexp": "Use np.finfo(x.dtype).eps, or np.log2 and np.floor.",
    "np.matrix np.asmatrix": "Use np.atleast_2d, and write `@` for each product of matrices.",
    "math.comb math.perm": "Use math.lgamma.",
    "ndarray.view ndarray.tobytes ndarray.byteswap": "To change the dtype, use `.astype`.",
    "np.save np.savez np.savetxt ndarray.tofile": "Return the array, and save it outside.",
}
SUGGESTIONS.update({name: advice for names, advice in _ADVICE.items() for name in names.split()})
