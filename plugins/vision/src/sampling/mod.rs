//! Reading images at places between their pixels.

mod deformable;
mod gathered;
mod grid;
mod sampler;
