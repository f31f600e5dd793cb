//! `cargo run --release [PLUGIN ...]` runs `net-symbol.json` with `net-0000.params`, as Gluon's
//! `net.export("net")` writes them, on rows of four numbers.

use remx::ndarray::{Array2, array};

fn main() -> remx::Result<()> {
    std::env::args_os().skip(1).try_for_each(remx::load_plugin)?;
    let model = remx::Model::load("net-symbol.json")?.with_params("net-0000.params")?;
    let net = model.into_runnable()?;

    let predict = |value: f32| -> remx::Result<Array2<f32>> {
        net.run(&[&Array2::from_elem((1, 4), value)])?[0].to_array()
    };
    let results = std::thread::scope(|scope| {
        [1.0, 2.0].map(|value| scope.spawn(move || predict(value))).map(|it| it.join().unwrap())
    });
    for result in results {
        println!("{}", result?);
    }

    let gradients = net.record(&[&array![[1.0f32, 2.0, 3.0, 4.0]]])?.backward(&[])?;
    for (name, gradient) in &gradients.params {
        println!("{name}: {}", gradient.to_array::<f32, remx::ndarray::IxDyn>()?);
    }
    Ok(())
}
