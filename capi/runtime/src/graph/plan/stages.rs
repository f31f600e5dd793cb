//! Gathers independent steps that leave threads idle into stages, and moves no step for another reason.

/// How far ahead a step looks for others to run with.
const LOOKAHEAD: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// It leaves threads idle, and takes long enough to be handed to one.
    Narrow,
    /// It is not worth another thread, but may run early so that a later step can.
    Short,
    /// It stays where it is, and others may pass it.
    Fixed,
    /// It changes an input or calls a frontend, so no step may pass it.
    Barrier,
}

pub(super) struct Facts {
    pub kind: Kind,
    /// The steps whose results it reads.
    pub sources: Vec<usize>,
    /// Of its results.
    pub bytes: usize,
}

/// The steps of each stage, after the first step that had not run before it. Results that are made
/// ahead of their turn take at most `spare_bytes` at once.
pub(super) fn gather(steps: &[Facts], spare_bytes: usize) -> Vec<(usize, Vec<usize>)> {
    let (mut stages, mut has_run) = (Vec::new(), vec![false; steps.len()]);
    for (turn, first) in steps.iter().enumerate() {
        if has_run[turn] {
            continue;
        }
        let reach = if first.kind == Kind::Narrow { LOOKAHEAD } else { 0 };
        let ahead = steps.iter().enumerate().skip(turn + 1).take(reach);
        let ahead = ahead.take_while(|(_, step)| step.kind != Kind::Barrier);
        let early = ahead.clone().filter(|&(index, _)| has_run[index]);
        let mut bytes: usize = early.map(|(_, step)| step.bytes).sum();
        // Short steps move only once a later one has joined the stage.
        let (mut stage, mut short) = (vec![turn], Vec::new());
        for (index, step) in ahead {
            let is_ready = step.sources.iter().all(|it| has_run[*it] || short.contains(it));
            if has_run[index]
                || !is_ready
                || step.kind == Kind::Fixed
                || bytes + step.bytes > spare_bytes
            {
                continue;
            }
            bytes += step.bytes;
            if step.kind == Kind::Short {
                short.push(index);
                continue;
            }
            for before in short.drain(..) {
                has_run[before] = true;
                stages.push((turn, vec![before]));
            }
            stage.push(index);
        }
        stage.iter().for_each(|&index| has_run[index] = true);
        stages.push((turn, stage));
    }
    stages
}

#[cfg(test)]
mod tests {
    use super::Kind::*;
    use super::*;

    fn stages(steps: &[(Kind, &[usize])], spare_bytes: usize) -> Vec<Vec<usize>> {
        let facts =
            |&(kind, sources): &(Kind, &[usize])| Facts { kind, sources: sources.into(), bytes: 1 };
        let steps: Vec<Facts> = steps.iter().map(facts).collect();
        gather(&steps, spare_bytes).into_iter().map(|(_, steps)| steps).collect()
    }

    #[test]
    fn branches_advance_side_by_side() {
        let steps: [(Kind, &[usize]); 7] = [
            (Fixed, &[]),
            (Narrow, &[0]),
            (Narrow, &[1]),
            (Short, &[0]),
            (Narrow, &[3]),
            (Narrow, &[4]),
            (Narrow, &[2, 5]),
        ];
        assert_eq!(stages(&steps, 9), [&[0][..], &[3], &[1, 4], &[2, 5], &[6]]);
    }

    #[test]
    fn barriers_and_memory_hold_steps_back() {
        let steps = |between| [(Narrow, &[][..]), (between, &[]), (Narrow, &[]), (Narrow, &[])];
        assert_eq!(stages(&steps(Fixed), 9), [&[0, 2, 3][..], &[1]]);
        assert_eq!(stages(&steps(Short)[..2], 9), [[0], [1]]);
        assert_eq!(stages(&steps(Barrier), 9), [&[0][..], &[1], &[2, 3]]);
        assert_eq!(stages(&steps(Fixed), 1), [&[0, 2][..], &[1], &[3]]);
    }
}
