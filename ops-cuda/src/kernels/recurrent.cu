// One step of a recurrent layer of T, once the product with the state is made. A thread has one
// unit of one sequence. What a step saves is laid out as by the CPU's kernel.

constexpr i64 RELU = 0, TANH = 1, LSTM = 2, GRU = 3;

struct Step {
    i64 mode, gates, saved, batch, size, steps, time;
    i64 clips, clips_nan;
    f64 low, high;
    Fault *fault;

    DEVICE bool is_active(Length given) const {
        const f64 length = as<f64>(given);
        if (!(length >= 0 && length <= steps)) fault->raise(BAD_LENGTH, as<i64>(length), steps);
        return time < as<i64>(length);
    }
};

// `cells` and `states`, the history for the gradient, may both be null.
KERNEL forward(const T *inputs, const T *recurrent, const T *bias, const Length *lengths, T *state,
               T *memory, T *cells, T *states, T *out, Step s) {
    FOR_EACH(i, s.batch * s.size) {
        const i64 sequence = i / s.size, unit = i % s.size, row = s.time * s.batch + sequence;
        const auto own = [&](int gate) { return inputs[(row * s.gates + gate) * s.size + unit]; };
        const auto carried = [&](int gate) {
            return recurrent[(sequence * s.gates + gate) * s.size + unit] +
                   bias[gate * s.size + unit];
        };
        T saved[6] = {}, next = 0;
        if (states) states[row * s.size + unit] = state[i];
        if (s.is_active(lengths[sequence])) {
            if (s.mode == LSTM) {
                saved[0] = sigmoid(own(0) + carried(0)), saved[1] = sigmoid(own(1) + carried(1));
                saved[2] = tanh(own(2) + carried(2)), saved[3] = sigmoid(own(3) + carried(3));
                saved[4] = memory[i];
                T cell = multiply(saved[1], saved[4]) + multiply(saved[0], saved[2]);
                if (s.clips && (s.clips_nan || cell == cell))
                    cell = fmin(fmax(cell, (T)s.low), (T)s.high);
                memory[i] = cell, saved[5] = tanh(cell), next = saved[3] * saved[5];
            } else if (s.mode == GRU) {
                saved[0] = sigmoid(own(0) + carried(0)), saved[1] = sigmoid(own(1) + carried(1));
                saved[3] = carried(2), saved[2] = tanh(own(2) + saved[0] * saved[3]);
                next = (1 - saved[1]) * saved[2] + saved[1] * state[i];
            } else {
                const T sum = own(0) + carried(0);
                next = saved[0] = s.mode == TANH ? tanh(sum) : sum < 0 ? 0 : sum;
            }
            state[i] = next;
        }
        out[row * s.size + unit] = next;
#pragma unroll
        for (int k = 0; k < 6; ++k) {
            if (cells && k < s.saved) cells[(row * s.saved + k) * s.size + unit] = saved[k];
        }
    }
}

// `state` and `memory` come as the gradients of the new states, and leave as those of the old, but
// for the part that passes through the weights. Only for a GRU do the gates' two shares differ.
KERNEL backward(const T *head, const T *cells, const T *states, const Length *lengths, T *state,
                T *memory, T *to_inputs, T *to_recurrent, Step s) {
    FOR_EACH(i, s.batch * s.size) {
        const i64 sequence = i / s.size, unit = i % s.size, row = s.time * s.batch + sequence;
        const auto saved = [&](int k) { return cells[(row * s.saved + k) * s.size + unit]; };
        const auto derivative = [&](int k) { return saved(k) * (1 - saved(k)); };
        T gates[4] = {};
        if (s.is_active(lengths[sequence])) {
            const T g = state[i] + head[row * s.size + unit];
            state[i] = s.mode == GRU ? g * saved(1) : 0;
            if (s.mode == LSTM) {
                T cell = memory[i] + g * saved(3) * (1 - saved(5) * saved(5));
                const T unclipped = multiply(saved(1), saved(4)) + multiply(saved(0), saved(2));
                if (s.clips && !(unclipped >= (T)s.low && unclipped <= (T)s.high)) cell = 0;
                gates[0] = cell * saved(2) * derivative(0),
                gates[1] = cell * saved(4) * derivative(1);
                gates[2] = cell * saved(0) * (1 - saved(2) * saved(2)),
                gates[3] = g * saved(5) * derivative(3);
                memory[i] = cell * saved(1);
            } else if (s.mode == GRU) {
                gates[2] = g * (1 - saved(1)) * (1 - saved(2) * saved(2));
                gates[1] = g * (states[row * s.size + unit] - saved(2)) * derivative(1);
                gates[0] = gates[2] * saved(3) * derivative(0);
            } else {
                gates[0] = s.mode == TANH ? g * (1 - saved(0) * saved(0)) : saved(0) > 0 ? g : 0;
            }
        }
#pragma unroll
        for (int gate = 0; gate < 4; ++gate) {
            if (gate >= s.gates) break;
            const i64 place = (row * s.gates + gate) * s.size + unit;
            to_inputs[place] = gates[gate];
            if (s.mode == GRU)
                to_recurrent[place] = gate == 2 ? gates[gate] * saved(0) : gates[gate];
        }
    }
}
