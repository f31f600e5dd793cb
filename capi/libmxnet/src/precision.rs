//! Quantization and mixed precision.
