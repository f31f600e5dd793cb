//! MXNet refuses sparse inputs of `BatchNorm` with `fix_gamma`, and its tests require that.

use remx_sdk::StorageKind;
use remx_sdk::params::ParamValue;
use remx_sdk::prelude::*;
use remx_sdk::sparse::SparseKernel;

struct FixedGamma;

impl SparseKernel for FixedGamma {
    fn storage(&self, inputs: &[StorageKind], _: &mut [StorageKind]) -> Result<bool> {
        let is_dense = !inputs.iter().any(|kind| kind.is_sparse());
        ensure!(is_dense, "sparse inputs need fix_gamma=False");
        Ok(false)
    }

    fn run(&self, _: &Call) -> Result<()> {
        bail!("it takes no sparse operands")
    }
}

register!(|offers| {
    offers.sparse_kernel("BatchNorm", |request| {
        let given = request.attrs().filter(|attr| attr.0 == "fix_gamma").last();
        Ok((given.and_then(|attr| bool::parse(attr.1)) != Some(false)).then_some(FixedGamma))
    })
});
