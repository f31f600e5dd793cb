//! Functions of one element that are classic operators under another name.

use remx_sdk::prelude::*;

/// Each is `_npi_` and the name of its twin.
const SAME_NAME: [&str; 31] = [
    "negative",
    "reciprocal",
    "sign",
    "rint",
    "ceil",
    "floor",
    "trunc",
    "fix",
    "square",
    "sqrt",
    "cbrt",
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "sin",
    "cos",
    "tan",
    "arcsin",
    "arccos",
    "arctan",
    "sinh",
    "cosh",
    "tanh",
    "arcsinh",
    "arccosh",
    "arctanh",
    "degrees",
    "radians",
];

register!(|offers| {
    let mut offer = |definition: Definition, twin: &'static str| {
        let doc = format!("Applies the function `{twin}` to each element.").leak();
        offers.operator_with(definition.doc(doc), move |_| Ok(Twin(twin)));
    };
    for twin in SAME_NAME {
        offer(Definition::new(format!("_npi_{twin}").leak()).inputs(["x"]), twin);
    }
    offer(Definition::new("_npi_absolute").aliases(["_npi_abs"]).inputs(["x"]), "abs");
    offer(Definition::new("_npx_relu"), "relu");
    offer(Definition::new("_npx_sigmoid"), "sigmoid");
});

struct Twin(&'static str);

#[operator]
impl Operator for Twin {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.all_same()
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        Ok(vec![op(self.0).call([forward.input(0)])])
    }
}
