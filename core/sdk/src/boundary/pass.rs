use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{
    Item, NamedArray, Outcome, PassCall, PassResult, PassTable, RVec, Result, Table, guard,
};

use crate::arrays::Array;
use crate::pass::{GraphPass, Rewrite};

fn hand_over(arrays: Vec<(String, Array)>) -> RVec<NamedArray> {
    arrays
        .into_iter()
        .map(|(name, array)| NamedArray { name: name.into(), array: array.into_handle() })
        .collect()
}

unsafe extern "C" fn run<P: GraphPass>(item: Item, call: &PassCall<'_>) -> Outcome<PassResult> {
    // SAFETY: the host lends valid handles.
    let own =
        |named: &NamedArray| Ok((named.name.to_string(), unsafe { Array::alias_of(named.array) }?));
    guard(|| {
        let mut rewrite = Rewrite {
            json: call.json.to_string(),
            options: call
                .options
                .iter()
                .map(|attr| (attr.key.to_string(), attr.value.to_string()))
                .collect(),
            shapes: call
                .shapes
                .iter()
                .map(|shape| shape.clone().into_option().map(Vec::from))
                .collect(),
            dtypes: call.dtypes.to_vec(),
            arguments: call.arguments.iter().map(own).collect::<Result<_>>()?,
            states: call.states.iter().map(own).collect::<Result<_>>()?,
            new_arguments: Vec::new(),
            new_states: Vec::new(),
        };
        // SAFETY: the host's promise.
        unsafe { item.get::<P>() }.run(&mut rewrite)?;
        let Rewrite { json, new_arguments, new_states, .. } = rewrite;
        Ok(PassResult {
            json: json.into(),
            arguments: hand_over(new_arguments),
            states: hand_over(new_states),
        })
    })
}

pub(crate) fn table<P: GraphPass>() -> Table {
    Table::new(PassTable { run: run::<P> }.leak_into_prefix())
}
