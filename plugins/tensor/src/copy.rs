//! Copies and casts.

use remx_sdk::prelude::*;
use remx_sdk::role;

#[derive(Params)]
struct CopyTo;

/// Copies into an array of the same shape, which may have another type or device.
#[operator(name = "_copyto", aliases = ["_npi_copyto"], role = role::COPY)]
impl Operator for CopyTo {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.any_device();
        Ok(())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        if let Some(dtype) = types.get(In(0)) {
            types.default_to(Out(0), dtype);
        }
        Ok(())
    }

    fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
        inputs.to_vec()
    }
}
