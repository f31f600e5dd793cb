//! Parameters that MXNet lists for the frontends but does not read, and the reverse.

use std::marker::PhantomData;

use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;

/// Parameters that are read, but not listed.
pub struct Unlisted<P>(pub P);

impl<P: Params> Params for Unlisted<P> {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        P::parse(attrs).map(Self)
    }

    fn describe(_: &mut Vec<ParamInfo>) {}
}

/// Arguments that are listed, but are no parameters.
pub struct OnlyListed<P>(PhantomData<P>);

impl<P: Params> Params for OnlyListed<P> {
    fn parse(_: &mut Attrs) -> Result<Self> {
        Ok(Self(PhantomData))
    }

    fn describe(params: &mut Vec<ParamInfo>) {
        P::describe(params);
    }
}

// The C++ frontend numbers its enumerations by these lists, so they stay as in MXNet.
pub const SUM_TYPES: &str = "{None, 'bool', 'float16', 'float32', 'float64', 'int32', 'int64', 'int8'},optional, default='None'";
pub use remx_tensor_spec::dtypes::{NORM as SIGNED_TYPES, NUMERIC_OR_FLOAT32};

pub const OPTIONAL_INT: &str = "int or None, optional, default='None'";
/// MXNet has no name for the type of an optional `long`.
pub const OPTIONAL_LONG: &str = ", optional, default=None";
