//! These run on the `libmxnet.so` of the same build folder, and so after `cargo build --release`.

use remx::half::{bf16, f16};
use remx::ndarray::{Array0, Array1, Array2, ArrayD, Ix1, Ix2, arr0, array, s};
use remx::{Element, Model, Result, Runnable, Tensor, op};

fn open() {
    let test = std::env::current_exe().unwrap();
    let host = libloading::library_filename("mxnet");
    remx::open(test.parent().unwrap().with_file_name(host)).unwrap();
}

fn message<T>(result: Result<T>) -> String {
    result.err().expect("it should fail").to_string()
}

/// `BatchNorm(data . weight^T)`.
fn model() -> Result<Model> {
    open();
    let variable = |name| format!(r#"{{"op": "null", "name": "{name}", "inputs": []}}"#);
    let variables = ["data", "weight", "gamma", "beta", "mean", "var"].map(variable).join(",");
    let json = format!(
        r#"{{"nodes": [{variables},
            {{"op": "FullyConnected", "name": "dense", "inputs": [[0, 0], [1, 0]],
              "attrs": {{"num_hidden": "1", "no_bias": "1"}}}},
            {{"op": "BatchNorm", "name": "norm", "attrs": {{"eps": "0", "momentum": "0.5"}},
              "inputs": [[6, 0], [2, 0], [3, 0], [4, 0], [5, 0]]}}],
            "heads": [[7, 0]], "attrs": {{"mxnet_version": ["int", 10901]}}}}"#
    );
    let model = Model::from_json(&json)?.with_param("weight", &array![[2.0f32, 3.0]])?;
    let values = [("gamma", 1.0f32), ("beta", 0.0), ("mean", 0.0), ("var", 1.0)];
    values.into_iter().try_fold(model, |model, (name, x)| model.with_param(name, &array![x]))
}

#[test]
fn every_type_rank_and_layout_comes_back() -> Result<()> {
    fn check<T: Element + PartialEq + std::fmt::Debug>(a: T, b: T) -> Result<()> {
        let matrix = array![[a, b, b], [a, a, b]];
        let views = [matrix.t(), matrix.slice(s![..;-1, ..;2]), matrix.slice(s![..0, ..])];
        for view in views {
            let copy = op("_copy").run(&[&view])?;
            assert_eq!(copy[0].to_array::<T, Ix2>()?, view);
        }
        let scalar: Array0<T> = op("_copy").run(&[&arr0(b)])?[0].to_array()?;
        assert_eq!(scalar, arr0(b));
        Ok(())
    }
    open();
    check(1.0f32, -2.5)?;
    check(1.0f64, 1e300)?;
    check(f16::ONE, f16::MAX)?;
    check(bf16::ONE, bf16::MAX)?;
    check(1u8, 255)?;
    check(1i8, -128)?;
    check(1i32, i32::MIN)?;
    check(1i64, i64::MAX)?;
    check(false, true)
}

#[test]
fn an_operator_has_gradients_and_its_indices_have_none() -> Result<()> {
    open();
    let pass = op("take").attr("axis", 0).record(&[&array![5.0, 6.0, 7.0], &array![2i32, 2, 0]])?;
    assert_eq!(pass.outputs()[0].to_array::<f64, _>()?, array![7.0, 7.0, 5.0]);
    let gradients = pass.backward(&[&array![1.0, 10.0, 100.0]])?;
    assert_eq!(gradients.inputs[0].to_array::<f64, _>()?, array![100.0, 0.0, 11.0]);
    assert_eq!(gradients.inputs[1].to_array::<i32, _>()?, array![0, 0, 0]);

    let sum = op("_np_sum").record(&[&array![1.0f32, 2.0]])?;
    assert_eq!(sum.outputs()[0].shape(), [0; 0]);
    assert_eq!(sum.backward(&[])?.inputs[0].to_array::<f32, _>()?, array![1.0, 1.0]);
    Ok(())
}

#[test]
fn a_sparse_result_is_read_as_dense() -> Result<()> {
    open();
    let rows = array![[0.0f32, 0.0], [1.0, 2.0]];
    let sparse = op("cast_storage").attr("stype", "csr").run(&[&rows])?;
    assert_eq!(sparse[0].to_array::<f32, _>()?, rows);
    Ok(())
}

#[test]
fn threads_share_a_model_and_have_their_own_gradients() -> Result<()> {
    let net = model()?.into_runnable()?;
    assert_eq!(net.model().input_names(), ["data"]);
    let work = |net: &Runnable, x: f32| -> Result<()> {
        for rows in (1..4).cycle().take(60) {
            let data = Array2::from_elem((rows, 2), x);
            let expected = Array2::from_elem((rows, 1), 5.0 * x);
            assert_eq!(net.run(&[&data])?[0].to_array::<f32, _>()?, expected);
            let gradients = net.record(&[&data])?.backward(&[])?;
            let weight: Array2<f32> = gradients.params["weight"].to_array()?;
            assert_eq!(weight, Array2::from_elem((1, 2), rows as f32 * x));
            assert_eq!(gradients.inputs[0].to_array::<f32, Ix2>()?.row(0), array![2.0, 3.0]);
            assert!(gradients.params.keys().eq(["beta", "gamma", "weight"]));
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let net = &net;
        let threads = [1.0, 2.0, 3.0, 4.0].map(|x| scope.spawn(move || work(net, x)));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

#[test]
fn training_updates_statistics_and_parameters_are_saved() -> Result<()> {
    let mut net = model()?.training().into_runnable()?;
    net.set_param("weight", &array![[1.0f32, 1.0]])?;
    net.record(&[&array![[1.0f32, 1.0], [3.0, 3.0]]])?.backward(&[])?;
    let file = std::env::temp_dir().join(format!("remx-{}.params", std::process::id()));
    net.model().save_params(&file)?;
    let read = model()?.with_params(&file);
    std::fs::remove_file(file).unwrap();
    let mean: Array1<f32> = read?.params()["mean"].to_array()?;
    assert_eq!(mean, array![2.0]);
    Ok(())
}

#[test]
fn mistakes_are_errors_that_say_what_is_wrong() -> Result<()> {
    let mut net = model()?.into_runnable()?;
    let x = Tensor::from_array(&array![[1.0f32, 2.0]])?;
    let record = || net.record(&[&x]).unwrap();
    let cases = [
        (message(x.to_array::<f64, Ix2>()), "float32[1, 2], not float64"),
        (message(x.to_array::<f32, Ix1>()), "not of rank 1"),
        (message(net.run(&[])), r#"takes the inputs ["data"], but got 0"#),
        (message(net.run(&[&ArrayD::<f32>::zeros(vec![1, 3])])), "dense"),
        (message(record().backward(&[&x])), "output 0 is float32[1, 1], but"),
        (message(record().backward(&[&x, &x])), "1 outputs, but 2 gradients"),
        (message(net.set_param("gamma", &x)), "gamma is float32[1], but"),
        (message(net.set_param("data", &x)), "no parameter data"),
        (message(model()?.with_param("absent", &x)), "no variable absent"),
        (message(model()?.with_params("absent.params")), "absent.params"),
        (message(Model::load("absent.json")), "absent.json"),
        (message(op("absent").run(&[&x])), "there is no operator absent"),
        (message(op("_Native").attr("info", 8).run(&[&x])), "takes a pointer"),
        (message(op("a\0b").run(&[&x])), "zero byte"),
        (message(op("take").attr("mode", "raise").run(&[&x, &array![7i32]])), "take"),
        (message(remx::load_plugin("absent.so")), "cannot load absent.so"),
        (message(remx::open(std::env::current_exe().unwrap())), "is in use"),
    ];
    for (message, expected) in cases {
        assert!(message.contains(expected), "{message}");
    }
    Ok(())
}
