use crate::options::Options;

fn complaint(options: &str, function: &str) -> String {
    let options: Options = syn::parse_str(options).unwrap();
    crate::expand_function(options, syn::parse_str(function).unwrap()).unwrap_err().to_string()
}

#[test]
fn each_mistake_names_its_cure() {
    let (x, out) = ("x: ArrayView2<f32>", "out: ArrayViewMut2<f32>");
    let cases = [
        (format!("fn f({x})"), "add an `ArrayViewMut` or return an array"),
        (format!("fn f({x}, scale: f32, {out})"), "a number is a field of a `#[derive(Params)]`"),
        (format!("fn f(x: &Array2<f32>, {out})"), "expected a view"),
        (format!("fn f(x: ArrayView2<usize>, {out})"), "indices are i64"),
        (format!("fn f({x}, out: ArrayViewMut1<f32>)"), "state its `#[shape(...)]`"),
        (format!("fn f(#[shape(n)] {x}, {out})"), "list 2 dimensions"),
        (format!("fn f({x}, #[shape(n, 2)] {out})"), "name it in an input's"),
        (format!("fn f(#[shape(n, ..)] {x}, {out})"), "put it first"),
        (format!("fn f(a: Option<&[f32]>, {x}, {out})"), "#[when(params.FLAG)]"),
        (format!("fn f(#[saved] {x}, {out})"), "make it an `ArrayViewMut`"),
        (format!("fn f({x}, #[saved] s: &mut [f32], {out})"), "after the results"),
        (format!("fn f({x}, {out}) -> Vec<i64>"), "takes nothing that it writes"),
        (format!("fn f({x}) -> f32"), "a number is an `Array0`"),
        (format!("fn f<T>({x}, {out})"), "<T: Float>"),
        (format!("fn f<T: Copy>({x}, {out})"), "expected Float, Number or Bits"),
        ("fn f(x: Expr, y: Value) -> Value".into(), "make them all `Value`"),
        ("fn f(x: Expr, eps: f64) -> Expr".into(), "a number is a field of a `#[derive(Params)]`"),
    ];
    for (signature, cure) in cases {
        let found = complaint("", &format!("{signature} {{}}"));
        assert!(found.contains(cure), "{signature}: {found}");
    }
    assert!(complaint("backward = b", "fn f(x: Expr) -> Expr {}").contains("derived"));
}
