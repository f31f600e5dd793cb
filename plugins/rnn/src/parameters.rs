//! Packing a layer's weights into the one vector that `RNN` takes.

use remx_sdk::prelude::*;

#[derive(Params)]
struct Pack {
    /// The number of arrays.
    #[param(min = 1)]
    num_args: usize,
    /// The axis to join along.
    #[param(default = 1)]
    dim: i32,
}

/// `Concat`, but two arrays of unknown length are taken to be equally long.
///
/// That gives the first layer's input weights their shape in both directions.
#[operator(
    name = "_rnn_param_concat",
    aliases = ["_npi_rnn_param_concat"],
    inputs = ["data[]: The arrays to join."],
    count = "num_args",
)]
impl Operator for Pack {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let ports = || (0..self.num_args).map(In).chain([Out(0)]);
        let Some(rank) = ports().find_map(|port| Some(shapes.dims(port)?.len())) else {
            return Ok(());
        };
        let axis = axis_index(self.dim, rank)?;
        let all = ports().map(|port| shapes.rank(port, rank)).collect::<Result<Vec<_>>>()?;
        for other in (0..rank).filter(|&other| other != axis) {
            shapes.same_dim(ports().map(|port| (port, other)))?;
        }
        let (total, parts) = (all[self.num_args][axis], 0..self.num_args);
        let open: Vec<usize> = parts.clone().filter(|&i| all[i][axis] == UNKNOWN).collect();
        let known = parts.map(|i| all[i][axis].max(0)).fold(0, i64::saturating_add);
        let with_length = |length| (0..rank).map(move |i| if i == axis { length } else { UNKNOWN });
        if open.is_empty() {
            return shapes.set(Out(0), with_length(known));
        }
        if total == UNKNOWN || open.len() > 2 {
            return Ok(());
        }
        ensure!(known <= total, "the arrays are {known} long together, but the output {total}");
        let share = (total - known) / open.len() as i64;
        open.into_iter().try_for_each(|index| shapes.set(In(index), with_length(share)))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let call = op("Concat").attr("num_args", self.num_args).attr("dim", self.dim);
        Ok(call.call_all(forward.inputs().to_vec()))
    }
}
