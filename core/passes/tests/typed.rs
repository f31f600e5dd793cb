use remx_passes::{Entry, Graph, Node, NodeId, Pattern, VIEW};
use remx_sdk::optimizer::{ABSORBED, FlatGraph, FlatNode, Mode, NewGraph, Traits};
use remx_sdk::{DType, Result, Spec};

fn spec() -> Spec {
    Spec::new(&[2], DType::F32)
}

/// Value 0 is the variable, and line `i` makes value `i + 1`, which is also its node's id. The
/// operator `write` changes its first input.
fn optimize(
    lines: &[(&str, &[usize])],
    outputs: &[usize],
    edit: impl FnOnce(&mut Graph) -> Result<()>,
) -> Result<NewGraph> {
    let (specs, made): (Vec<_>, Vec<_>) = (0..=lines.len()).map(|value| (spec(), value)).unzip();
    let node = |(index, &(operator, inputs)): (usize, &(_, _))| FlatNode {
        operator: <&str>::into(operator),
        attrs: Default::default(),
        inputs: <&[usize]>::into(inputs),
        outputs: made[index + 1..][..1].into(),
        mutated: made[..usize::from(operator == "write")].into(),
        traits: Traits::NONE,
        mode: Mode::NONE,
        expression: None.into(),
        priority: 0,
    };
    let nodes: Vec<FlatNode> = lines.iter().enumerate().map(node).collect();
    let (specs, nodes, outputs) = (specs[..].into(), nodes[..].into(), outputs.into());
    Graph::optimize(&FlatGraph { specs, input_count: 1, nodes, outputs }, edit)
}

/// Each node as `origin operator inputs>outputs`.
fn listed(graph: &NewGraph) -> Vec<String> {
    let nodes = graph.nodes.iter();
    nodes.map(|n| format!("{} {} {:?}>{:?}", n.origin, n.operator, n.inputs, n.outputs)).collect()
}

fn call(op: &str, input: usize) -> Node {
    Node::new(op, "").with_inputs([NodeId(input)]).with_outputs([spec()])
}

#[test]
fn a_graph_keeps_its_order_its_values_and_its_barriers() {
    let lines: &[(_, &[_])] =
        &[("a", &[0]), ("unread", &[0]), ("write", &[0]), ("b", &[0]), ("c", &[4, 1])];
    let graph = optimize(lines, &[5, 0, 5], |_| Ok(())).unwrap();
    assert_eq!(listed(&graph), ["0  [0]>[1]", "2  [0]>[3]", "3  [0]>[4]", "4  [4, 1]>[5]"]);
}

#[test]
fn a_replacement_runs_at_the_old_place_with_what_only_it_reads() {
    let graph = optimize(&[("a", &[0]), ("write", &[0]), ("b", &[1])], &[3], |graph| {
        let first = graph.add(call("first", 0));
        let second = graph.add(call("second", first.0));
        graph.replace(NodeId(1), second);
        Ok(())
    });
    let expected = ["0 first [0]>[4]", "0 second [4]>[5]", "1  [0]>[2]", "2  [5]>[3]"];
    assert_eq!(listed(&graph.unwrap()), expected);
}

#[test]
fn no_match_spans_a_barrier_and_a_fused_node_lists_its_members() {
    let lines: &[(_, &[_])] =
        &[("a", &[0]), ("write", &[0]), ("b", &[1]), ("a", &[3]), ("b", &[4])];
    let graph = optimize(lines, &[5], |graph| {
        for found in graph.matches(&Pattern::new("a").then("b"))? {
            graph.fuse(
                found.nodes(),
                Node::new("ab", "").with_inputs(graph[found[0]].inputs.clone()),
            );
        }
        Ok(())
    })
    .unwrap();
    assert_eq!(listed(&graph), ["0  [0]>[1]", "1  [0]>[2]", "2  [1]>[3]", "3 ab [3]>[5]"]);
    let [absorbed] = &graph.nodes[3].attrs[..] else { panic!("it has one attribute") };
    assert_eq!((&*absorbed.key, &*absorbed.value), (ABSORBED, "4"));
}

#[test]
fn results_that_become_one_or_a_variable_are_views() {
    let graph = optimize(&[("copy", &[0]), ("a", &[0]), ("a", &[0])], &[1, 2, 3], |graph| {
        graph.replace(NodeId(1), NodeId(0));
        graph.replace(NodeId(3), NodeId(2));
        Ok(())
    });
    let views = [format!("1 {VIEW} [0]>[1]"), format!("1 {VIEW} [2]>[3]")];
    assert_eq!(listed(&graph.unwrap()), ["1  [0]>[2]", &views[0], &views[1]]);
}

#[test]
fn unsound_edits_are_errors() {
    let message = |edit: fn(&mut Graph)| {
        let lines: &[(_, &[_])] = &[("a", &[0]), ("write", &[0]), ("b", &[0]), ("c", &[1, 3])];
        let edit = |graph: &mut Graph| {
            edit(graph);
            Ok(())
        };
        optimize(lines, &[4], edit).unwrap_err().to_string()
    };
    let past = message(|graph| graph[NodeId(1)].inputs = vec![Entry::from(NodeId(3))]);
    assert!(past.contains("'b' would move past"), "{past}");
    let unstated = message(|graph| graph[NodeId(1)].outputs.clear());
    assert!(unstated.contains("'c' reads an output that 'a' does not state"), "{unstated}");
    assert!(message(|graph| graph[NodeId(1)] = Node::variable("v")).contains("variable"));
    assert!(message(|graph| graph.outputs.clear()).contains("number of results"));
    let wider = message(|graph| graph[NodeId(4)].outputs[0].dtype = Some(DType::F64));
    assert!(wider.contains("float64"), "{wider}");
}
