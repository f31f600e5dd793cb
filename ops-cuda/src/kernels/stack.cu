// One step of a recurrent layer of T in prediction, once both products are made. A thread has one
// unit of one sequence.

constexpr i64 RELU = 0, TANH = 1, LSTM = 2, GRU = 3;

struct Layer {
    i64 mode, gates, batch, size, directions;
};

// `biases` has those of the inputs, and then those of the state.
KERNEL advance(const T *inputs, const T *recurrent, const T *biases, T *state, T *memory, T *out,
               Layer l) {
    FOR_EACH(i, l.batch * l.size) {
        const i64 sequence = i / l.size, unit = i % l.size;
        const auto share = [&](const T *products, i64 first_bias, int gate) {
            return as<Wide>(products[(sequence * l.gates + gate) * l.size + unit]) +
                   as<Wide>(biases[(first_bias + gate) * l.size + unit]);
        };
        const auto sum = [&](int gate) {
            return share(inputs, 0, gate) + share(recurrent, l.gates, gate);
        };
        Wide next = sum(0);
        if (l.mode == LSTM) {
            const Wide cell = sigmoid(sum(1)) * as<Wide>(memory[i]) + sigmoid(next) * tanh(sum(2));
            memory[i] = as<T>(cell), next = sigmoid(sum(3)) * tanh(cell);
        } else if (l.mode == GRU) {
            const Wide kept = sigmoid(sum(1));
            next = tanh(share(inputs, 0, 2) + sigmoid(next) * share(recurrent, l.gates, 2));
            next = (1 - kept) * next + kept * as<Wide>(state[i]);
        } else {
            next = l.mode == TANH ? tanh(next) : next < 0 ? 0 : next;
        }
        out[sequence * l.directions * l.size + unit] = state[i] = as<T>(next);
    }
}
