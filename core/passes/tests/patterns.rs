use remx_passes::{Graph, LAYERS, Node, NodeId, Pattern};

/// Each line is an operator and the positions of its inputs. The last is the result.
fn build(lines: &[(&str, &[usize])]) -> Graph {
    let mut graph = Graph::default();
    for (index, &(op, inputs)) in lines.iter().enumerate() {
        let node = Node::new(op, format!("n{index}"));
        graph.outputs =
            vec![graph.add(node.with_inputs(inputs.iter().copied().map(NodeId))).into()];
    }
    graph
}

fn found(graph: &Graph, pattern: &Pattern) -> Vec<Vec<usize>> {
    let matches = graph.matches(pattern).unwrap();
    matches.iter().map(|found| found.nodes().map(|id| id.0).collect()).collect()
}

#[test]
fn an_optional_step_is_left_out_where_the_rest_needs_its_node() {
    let pattern = Pattern::new("a").maybe("b").then(["b", "c"]);
    let graph =
        build(&[("null", &[]), ("a", &[0]), ("b", &[1]), ("a", &[2]), ("b", &[3]), ("c", &[4])]);
    assert_eq!(found(&graph, &pattern), [vec![1, 2], vec![3, 4, 5]]);
    assert_eq!(graph.matches(&pattern).unwrap()[0].get(1), None);
    assert_eq!(found(&graph, &Pattern::default().maybe("c").then("a")), [[1], [3]]);
    assert!(found(&graph, &Pattern::default().maybe("d")).is_empty());
}

#[test]
fn only_the_next_step_may_read_a_node() {
    let pattern = Pattern::new("a").then("b");
    let twice = build(&[("null", &[]), ("a", &[0]), ("b", &[1, 1])]);
    let forked = build(&[("null", &[]), ("a", &[0]), ("b", &[1]), ("c", &[2, 1])]);
    let mut result = build(&[("null", &[]), ("a", &[0]), ("b", &[1])]);
    let (mut second, mut unneeded) = (result.clone(), result.clone());
    result.outputs.push(NodeId(1).output(1));
    second[NodeId(2)].inputs[0].output = 1;
    for graph in [twice, forked, result, second] {
        assert!(found(&graph, &pattern).is_empty());
    }
    unneeded.add(Node::new("b", "unneeded").with_inputs([NodeId(1)]));
    assert_eq!(found(&unneeded, &pattern), [[1, 2]]);
}

#[test]
fn one_of_two_chains_gets_the_node_where_they_meet() {
    let graph = build(&[("null", &[]), ("a", &[0]), ("a", &[0]), ("sum", &[1, 2])]);
    let pattern = || Pattern::new("a").maybe("sum");
    assert_eq!(found(&graph, &pattern().at_any_input()), [vec![1, 3], vec![2]]);
    assert_eq!(found(&graph, &pattern().preferring_later()), [vec![1, 3], vec![2]]);
    assert_eq!(found(&graph, &pattern().at_any_input().preferring_later()), [vec![1], vec![2, 3]]);
    let named = pattern().at_any_input().when(|graph, found| graph[found[0]].name == "n2");
    assert_eq!(found(&graph, &named), [vec![1], vec![2, 3]]);
}

#[test]
fn a_fused_node_takes_the_readers_and_the_name_of_the_last() {
    let mut graph = build(&[("null", &[]), ("a", &[0]), ("b", &[1]), ("c", &[2])]);
    graph.fuse([NodeId(1), NodeId(2)], Node::new("ab", "").with_inputs([NodeId(0)]));
    graph.tidy().unwrap();
    let nodes: Vec<_> = graph.nodes().iter().map(|node| (&*node.op, &*node.name)).collect();
    assert_eq!(nodes, [("null", "n0"), ("ab", "n2"), ("c", "n3")]);
    let again = graph.fuse([NodeId(1), NodeId(2)], Node::new("abc", "all"));
    assert_eq!(graph[again].attr(LAYERS), Some("n1+n2+n3"));
}
