//! Functions of one element that are classic operators under another name.

use remx_sdk::prelude::*;

use crate::types;

/// The type of a function's result, from that of its operand.
type Gives = fn(DType) -> DType;

const SAME_TYPE: Gives = |dtype| dtype;
const NUMBER: Gives = |dtype| if dtype == DType::BOOL { DType::I64 } else { dtype };

/// Each is `_npi_` and the name of its twin.
const SAME_NAME: [(Gives, &str); 5] = [
    (NUMBER, "negative"),
    (SAME_TYPE, "reciprocal sign ceil floor trunc fix square"),
    (types::as_float, "sqrt cbrt exp expm1 log log1p log2 log10 degrees radians"),
    (types::as_float, "sin cos tan arcsin arccos arctan"),
    (types::as_float, "sinh cosh tanh arcsinh arccosh arctanh"),
];

register!(|offers| {
    let mut offer = |definition: Definition, name: &'static str, gives: Gives| {
        let doc = format!("Applies the function `{name}` to each element.").leak();
        offers.operator_with(definition.doc(doc), move |_| Ok(Twin { name, gives }));
    };
    for (gives, names) in SAME_NAME {
        for name in names.split(' ') {
            offer(Definition::new(format!("_npi_{name}").leak()).inputs(["x"]), name, gives);
        }
    }
    offer(Definition::new("_npi_absolute").aliases(["_npi_abs"]).inputs(["x"]), "abs", SAME_TYPE);
    offer(Definition::new("_npx_relu"), "relu", SAME_TYPE);
    offer(Definition::new("_npx_sigmoid"), "sigmoid", types::as_float);
});

struct Twin {
    name: &'static str,
    gives: Gives,
}

#[operator]
impl Operator for Twin {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.all_same()
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types::at_least_from_input(types, &self.gives)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let data = forward.input(0);
        let working = match (self.gives)(data.dtype()) {
            own if own.is_float() && own != data.dtype() => types::working_float(data.dtype()),
            own => own,
        };
        Ok(vec![op(self.name).call([data.cast(working)]).cast(forward.output_spec(0)?.dtype())])
    }
}
