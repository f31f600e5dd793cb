//! An ordinary operator's rules: its inputs and outputs, their shapes, types and storage.

use std::ffi::{c_int, c_uint};
use std::ptr::null;

use remx_sdk::StorageKind;
use remx_sdk::prelude::*;

use crate::arguments::{Pairs, ShapeList};
use crate::entry_points::{Function, InferCodes};
use crate::library::Library;

/// More inputs or outputs than this are taken for a number that was never set.
pub const MAX_PORTS: usize = 1 << 20;

/// The functions that an operator has registered for this.
#[derive(Clone, Copy)]
pub struct RuleFunctions {
    pub parse_attrs: Function,
    pub infer_types: Function,
    pub infer_shapes: Function,
    pub infer_storage: Option<Function>,
    pub mutate_inputs: Option<Function>,
}

/// The rules, for one set of attributes.
pub struct Rules {
    library: &'static Library,
    functions: RuleFunctions,
    attrs: Pairs,
    pub inputs: usize,
    pub outputs: usize,
}

impl Rules {
    pub fn new(library: &'static Library, functions: RuleFunctions, attrs: Pairs) -> Result<Self> {
        let (mut inputs, mut outputs) = (-1, -1);
        let (keys, values) = (attrs.keys.as_ptr(), attrs.values.as_ptr());
        // SAFETY: the lists have `count` strings.
        library.check("parseAttrs", || unsafe {
            let function = functions.parse_attrs;
            (library.api.parse_attrs)(
                function,
                keys,
                values,
                attrs.count,
                &mut inputs,
                &mut outputs,
            )
        })?;
        let most = MAX_PORTS as c_int;
        ensure!(
            (0..=most).contains(&inputs) && (1..=most).contains(&outputs),
            "parseAttrs of {} gave {inputs} inputs and {outputs} outputs; it must set both, with \
             at least one output",
            library.path
        );
        Ok(Self { library, functions, attrs, inputs: inputs as usize, outputs: outputs as usize })
    }

    fn ports(&self) -> impl Iterator<Item = remx_sdk::Port> + use<> {
        (0..self.inputs).map(In).chain((0..self.outputs).map(Out))
    }

    /// The indices of the inputs that it changes, as the library gives them.
    pub fn mutated(&self) -> Result<Vec<c_int>> {
        let Some(function) = self.functions.mutate_inputs else { return Ok(Vec::new()) };
        let (library, Pairs { keys, values, count }) = (self.library, &self.attrs);
        let (mut indices, mut length) = (null(), 0);
        // SAFETY: the lists have `count` strings, and on success the indices are ours to free.
        unsafe {
            library.check("mutateInputs", || {
                let (keys, values) = (keys.as_ptr(), values.as_ptr());
                (library.api.mutate_inputs)(
                    function,
                    keys,
                    values,
                    *count,
                    &mut indices,
                    &mut length,
                )
            })?;
            Ok(library.take(indices, length))
        }
    }

    /// Rules index their first input unchecked, so they are not asked until that is known. They get
    /// other unknown shapes as empty ones, to fill in; if they refuse that, they are asked later.
    pub fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let given: Vec<_> = (0..self.inputs).map(|index| shapes.known(In(index))).collect();
        if given.first() == Some(&None) {
            return Ok(());
        }
        let is_complete = !given.contains(&None);
        let list = ShapeList::new(given.iter().map(|shape| shape.as_deref().unwrap_or_default()))?;
        let inferred = match self.infer_shapes(&list) {
            Err(_) if !is_complete => return Ok(()),
            inferred => inferred?,
        };
        let is_legacy = !shapes.is_numpy();
        let is_unknown = |dim| dim == c_uint::MAX || (is_legacy && dim == 0);
        for (port, dims) in self.ports().zip(inferred) {
            if is_complete || !dims.is_empty() {
                let dims =
                    dims.into_iter().map(|dim| if is_unknown(dim) { UNKNOWN } else { dim.into() });
                shapes.set(port, dims)?;
            }
        }
        Ok(())
    }

    /// The inputs' shapes, then the outputs'.
    fn infer_shapes(&self, given: &ShapeList<c_uint>) -> Result<Vec<Vec<c_uint>>> {
        let (library, Pairs { keys, values, count }) = (self.library, &self.attrs);
        let mut inputs = (null(), null(), given.count());
        let mut outputs = (null(), null(), self.outputs as c_int);
        // SAFETY: each list is as long as its count.
        library.check("inferShape", || unsafe {
            (library.api.infer_shapes)(
                self.functions.infer_shapes,
                keys.as_ptr(),
                values.as_ptr(),
                *count,
                given.dims.as_ptr(),
                given.ranks.as_ptr(),
                inputs.2,
                &mut inputs.0,
                &mut inputs.1,
                &mut outputs.0,
                &mut outputs.1,
                outputs.2,
            )
        })?;
        // SAFETY: on success both lists, and each shape in them, are ours to free.
        let take = |(dims, ranks, count)| unsafe {
            let shapes = library.take(dims, count).into_iter().zip(library.take(ranks, count));
            shapes.map(|(dims, rank)| library.take(dims, rank))
        };
        Ok(take(inputs).chain(take(outputs)).collect())
    }

    /// Waits for the first input as [`Rules::shapes`] does. An unknown type is -1.
    pub fn types(&self, types: &mut Types) -> Result<()> {
        let given: Vec<_> = (0..self.inputs).map(|index| types.get(In(index))).collect();
        if given.first() == Some(&None) {
            return Ok(());
        }
        let codes = given.iter().map(|dtype| dtype.unwrap_or(DType::UNKNOWN).0).collect();
        let (entry_point, function) = (self.library.api.infer_types, self.functions.infer_types);
        let inferred =
            match self.infer_codes("inferType", entry_point, function, (codes, self.outputs)) {
                Err(_) if given.contains(&None) => return Ok(()),
                inferred => inferred?,
            };
        for (port, dtype) in self.ports().zip(inferred.into_iter().map(DType)) {
            if dtype != DType::UNKNOWN {
                let (path, name, code) = (&self.library.path, types.name(port), dtype.0);
                ensure!(
                    dtype.is_known(),
                    "inferType of {path} gave {name} the unknown type {code}"
                );
                types.set(port, dtype)?;
            }
        }
        Ok(())
    }

    pub fn infers_storage(&self) -> bool {
        self.functions.infer_storage.is_some()
    }

    /// As [`Operator::storage`]. As in MXNet, it serves the operands of `Backward` too.
    pub fn storage(&self, inputs: &[StorageKind], outputs: &mut [StorageKind]) -> Result<bool> {
        let Some(function) = self.functions.infer_storage else { return Ok(false) };
        let (entry_point, given) = (self.library.api.infer_storage, inputs.iter().map(|k| k.0));
        let given = (given.collect(), outputs.len());
        let mut inferred =
            self.infer_codes("inferSType", entry_point, function, given)?.into_iter();
        let path = &self.library.path;
        for (index, (&has, asked)) in inputs.iter().zip(&mut inferred).enumerate() {
            let asked = StorageKind(asked);
            ensure!(has == asked, "input {index} is {has}, but inferSType of {path} wants {asked}");
        }
        outputs.iter_mut().zip(inferred).for_each(|(output, code)| *output = StorageKind(code));
        Ok(true)
    }

    /// The host leaves it to the kernel to report that dense inputs are refused.
    pub fn check_storage(&self, call: &Call) -> Result<()> {
        if !self.infers_storage() || (0..self.inputs).any(|index| call.is_sparse(In(index))) {
            return Ok(());
        }
        let dense = |count| vec![StorageKind::DENSE; count];
        self.storage(&dense(self.inputs), &mut dense(self.outputs)).map(drop)
    }

    /// From the inputs' codes and the number of outputs, those of the inputs and then the outputs.
    fn infer_codes(
        &self,
        name: &str,
        entry_point: InferCodes,
        function: Function,
        (mut inputs, outputs): (Vec<c_int>, usize),
    ) -> Result<Vec<c_int>> {
        let Pairs { keys, values, count } = &self.attrs;
        let mut outputs = vec![-1; outputs];
        // SAFETY: each list is as long as its count.
        self.library.check(name, || unsafe {
            entry_point(
                function,
                keys.as_ptr(),
                values.as_ptr(),
                *count,
                inputs.as_mut_ptr(),
                inputs.len() as c_int,
                outputs.as_mut_ptr(),
                outputs.len() as c_int,
            )
        })?;
        inputs.extend(outputs);
        Ok(inputs)
    }
}
