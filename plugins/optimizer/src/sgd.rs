use remx_sdk::prelude::*;

#[derive(Params)]
struct Momentum {
    /// The learning rate.
    lr: f32,
    /// How much of the last step carries over.
    #[param(default = 0)]
    momentum: f32,
}

/// One step of gradient descent with momentum.
#[operator(shapes = Shapes::all_same)]
fn sgd_mom_update(step: &Momentum, weight: Expr, grad: Expr, mom: &mut Expr) -> Expr {
    *mom = *mom * step.momentum - grad * step.lr;
    weight + *mom
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    #[test]
    fn momentum_is_updated_in_place() {
        let case = Case::new("sgd_mom_update").attr("lr", 0.5).attr("momentum", 0.25);
        let out = case
            .input(&[1], &[1.0f32])
            .input(&[1], &[4.0f32])
            .input(&[1], &[2.0f32])
            .run()
            .unwrap();
        assert_eq!([out[0][0], out[1][0]], [-0.5, -1.5]);
    }
}
