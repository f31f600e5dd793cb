//! Linear algebra on batches of matrices: `mx.nd.linalg` and the decompositions of `mx.np.linalg`.

mod algebra;
mod batch;
mod cholesky;
mod inverses;
mod orthogonal;
mod packing;
mod products;
mod pseudo_inverse;
mod routines;
mod rules;
mod spectra;
mod triangular;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
