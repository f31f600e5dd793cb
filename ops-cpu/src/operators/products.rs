//! Products of strided matrices, alone and as attention.

use std::sync::OnceLock;

use remx_sdk::params::{ParamValue, ToAttr};
use remx_sdk::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::attention::{Attention, Program};
use crate::kernels::level;
use crate::matrix::BatchedProduct;
use crate::tasks::Shared;

/// A parameter that has a structure.
pub struct Json<T>(pub T);

impl<T: Serialize> ToAttr for Json<T> {
    fn to_attr(&self) -> String {
        serde_json::to_string(&self.0).expect("it has only lists and structs")
    }
}

impl<T: Serialize + DeserializeOwned> ParamValue for Json<T> {
    fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().map(Self)
    }

    fn type_name() -> String {
        "string".into()
    }
}

#[derive(Params)]
struct Strided {
    product: Json<BatchedProduct>,
}

/// A batch of products that reads its factors where they are, and writes where its result is needed.
#[operator(name = "_cpu_batched_product", inputs = ["left", "right"], internal)]
impl Operator for Strided {
    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let factors = [0, 1].map(|input| call.input_slice(input));
        // SAFETY: the optimizer has checked that the result covers the output once.
        unsafe { self.product.0.run(level()?, factors, call.output_slice(0)) };
        Ok(())
    }
}

#[derive(Params)]
struct Tiled {
    program: Json<Program>,
    inputs: usize,
    outputs: usize,
    #[param(skip)]
    compiled: OnceLock<Attention>,
}

/// Attention or its gradients, without the scores in memory.
#[operator(name = "_cpu_attention", internal)]
impl Operator for Tiled {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs((0..self.inputs).map(|index| format!("arg{index}")));
        signature.set_outputs((0..self.outputs).map(|index| format!("output{index}")));
        Ok(())
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn types(&self, _: &mut Types) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let inputs: Vec<_> = (0..self.inputs).map(|input| call.raw(In(input))).collect();
        if self.compiled.get().is_none() {
            let types = inputs.iter().map(|input| input.dtype).collect();
            let _ = self.compiled.set(Attention::new(level()?, self.program.0.clone(), types)?);
        }
        let attention = self.compiled.get().expect("it has been compiled");
        let outputs: Vec<_> =
            (0..self.outputs).map(|it| Shared::new(call.output_slice(it))).collect();
        // SAFETY: the optimizer has checked that the steps' results cover each output once.
        unsafe { attention.run(&inputs, &outputs) };
        Ok(())
    }
}
