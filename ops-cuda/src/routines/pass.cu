// The loop of a reduction along any axes, in which neighbouring threads read neighbouring elements.

struct Pass {
    Walk kept, reduced;
    i64 outputs, length;
    // How many threads share an output, and whether those are neighbours.
    i64 lanes, has_rows;
    // Whether it reduces the parts that an earlier pass has left.
    i64 reads_parts;
};

// `lift(output, place, index)` makes a total of one element, R combines totals, and
// `finish(output, total)` stores one. Each row of blocks takes a part of every line, and leaves its
// totals in `parts` unless it is alone.
template <class R, class Lift, class Finish>
DEVICE void reduce(const Pass &pass, typename R::Total *parts, Lift lift, Finish finish) {
    static_assert(sizeof(typename R::Total) <= 24, "`Pass::launch` allocates no more");
    const int lanes = pass.lanes, groups = THREADS / lanes, own = threadIdx.x;
    const int lane = pass.has_rows ? own % lanes : own / groups;
    const int group = pass.has_rows ? own / lanes : own % groups;
    for (i64 first = (i64)blockIdx.x * groups; first < pass.outputs;
         first += (i64)gridDim.x * groups) {
        const i64 output = first + group;
        typename R::Total total = R::start();
        if (output < pass.outputs) {
            i64 line, offset, unused;
            pass.kept.locate(output, pass.outputs, line, unused);
            for (i64 i = blockIdx.y * lanes + lane; i < pass.length; i += gridDim.y * lanes) {
                pass.reduced.locate(i, pass.length, offset, unused);
                const i64 place = line + offset;
                total = R()(total, pass.reads_parts ? parts[place] : lift(output, place, i));
            }
        }
        total = across_lanes(total, lane, lanes, pass.has_rows ? 1 : groups, R());
        if (lane > 0 || output >= pass.outputs) continue;
        if (gridDim.y > 1) parts[blockIdx.y * pass.outputs + output] = total;
        else finish(output, total);
    }
}
