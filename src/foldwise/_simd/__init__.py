"""Kernel decorators and explicit SIMD vectors. No other package imports numba or llvmlite.

| Module | Contents |
|---|---|
| `jit` | the decorators that compile kernels, and their disk cache |
| `compiler` | the changes to numba's compiler that those decorators use |
| `intrinsics` | the vector type, and the means to define an instruction in LLVM IR |
| `lanes` | operators and instructions on vectors |
| `memory` | instructions that access arrays, and aligned allocation |
| `elementary` | vectorised `log` and `exp` |
"""
