//! Reading images at places between their pixels.

mod deformable;
mod grid;
mod sampler;
