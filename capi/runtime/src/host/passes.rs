//! Runs a plugin's graph pass on a symbol: `optimize_for`.

use remx_abi::{Attr, DType, NamedArray, NamedTable, PartialShape, PassCall, PassRef, Result};
use rustc_hash::FxHashMap;

use super::{hand_out, offer, take_array};
use crate::array::Array;
use crate::autograd::NdArray;
use crate::base::Boxed;
use crate::operator::to_partial;
use crate::symbol::Symbol;

type NamedArrays = Vec<(String, Array)>;

/// What the user says about a symbol that is to be rewritten.
#[derive(Default)]
pub struct PassOptions<'a> {
    pub options: Vec<(&'a str, &'a str)>,
    pub arguments: NamedArrays,
    pub states: NamedArrays,
    /// For variables without an array.
    pub shapes: Vec<(&'a str, PartialShape)>,
    pub dtypes: Vec<(&'a str, DType)>,
    pub skip_inference: bool,
}

/// The new symbol, with the values of variables that the pass has added or changed.
pub struct Optimized {
    pub symbol: Symbol,
    pub arguments: NamedArrays,
    pub states: NamedArrays,
}

/// Handles that a plugin borrows.
struct Lent(Vec<NamedArray>);

impl Lent {
    fn new(arrays: &NamedArrays) -> Self {
        Self(
            arrays
                .iter()
                .map(|(name, array)| NamedArray {
                    name: name.as_str().into(),
                    array: hand_out(array.clone()),
                })
                .collect(),
        )
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        // SAFETY: `new` made the handles, and the loan is over.
        self.0.iter().for_each(|named| drop(unsafe { NdArray::free(named.array.0) }));
    }
}

impl Symbol {
    pub fn optimize(&self, backend: &str, given: &PassOptions) -> Result<Optimized> {
        let (table, item) = offer::<PassRef>(backend)?;
        let listing = self.listing().complete()?;
        let (mut shapes, mut dtypes) = (Vec::new(), Vec::new());
        if !given.skip_inference {
            let arrays = || {
                given
                    .arguments
                    .iter()
                    .chain(&given.states)
                    .map(|(name, array)| (name.as_str(), array))
            };
            let known_shapes = arrays().map(|(name, array)| (name, to_partial(array.shape())));
            shapes = listing.infer_entries(
                &given.shapes.iter().cloned().chain(known_shapes).collect::<FxHashMap<_, _>>(),
            )?;
            let known_types = arrays().map(|(name, array)| (name, array.dtype()));
            dtypes = listing.infer_entries(
                &given.dtypes.iter().copied().chain(known_types).collect::<FxHashMap<_, _>>(),
            )?;
        }
        let options: Vec<Attr> =
            given.options.iter().map(|&(key, value)| Attr::new(key, value)).collect();
        let (json, arguments, states) =
            (listing.to_json(), Lent::new(&given.arguments), Lent::new(&given.states));
        let call = PassCall {
            json: json.as_str().into(),
            options: options[..].into(),
            shapes: shapes[..].into(),
            dtypes: dtypes[..].into(),
            arguments: arguments.0[..].into(),
            states: states.0[..].into(),
        };
        let take = |arrays: remx_abi::RVec<NamedArray>| -> Result<NamedArrays> {
            let take_one = |NamedArray { name, array }| {
                // SAFETY: the handles in a result belong to its receiver.
                Ok((name.into(), unsafe { take_array(array) }?.array()?))
            };
            arrays.into_iter().map(take_one).collect()
        };
        // SAFETY: the item belongs to the table.
        let result = unsafe { table.run()(item, &call) }.into_result().and_then(|result| {
            let (arguments, states) = (take(result.arguments)?, take(result.states)?);
            let symbol = Self::from_plugin_json(&result.json)?;
            symbol.listing().complete().map(|_| Optimized { symbol, arguments, states })
        });
        result.map_err(|error| error.within(format_args!("{} '{backend}'", PassRef::NAME)))
    }
}
