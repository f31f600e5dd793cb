//! Decodes, resizes and recolours images, for operators and iterators.
