use std::hash::{DefaultHasher, Hash, Hasher};

use remx_passes::{Entry, Graph, Node, NodeId, Ports, Selector};
use remx_sdk::Result;
use remx_sdk::rand::rngs::SmallRng;
use remx_sdk::rand::{Rng, SeedableRng};

/// Operators `a` and `b` are selected, and `x` is not. Each has two outputs.
fn random_graph(seed: u64) -> Graph {
    let mut rng = SmallRng::seed_from_u64(seed);
    let mut graph = Graph::default();
    let mut entries: Vec<Entry> =
        (0..3).map(|index| graph.add(Node::variable(format!("v{index}"))).into()).collect();
    let reach = rng.random_range(3..30);
    for index in 0..rng.random_range(1..40) {
        let recent = entries.len().saturating_sub(reach)..entries.len();
        let count = rng.random_range(0..4);
        let inputs = (0..count).map(|_| entries[rng.random_range(recent.clone())]).collect();
        let node = Node::new(["a", "a", "b", "x"][rng.random_range(0..4)], format!("n{index}"));
        let id = graph.add(Node { inputs, ..node.with_attr("text", "a \"quoted\" word") });
        entries.extend([id.output(0), id.output(1)]);
    }
    graph.outputs = (0..3).map(|_| entries[rng.random_range(0..entries.len())]).collect();
    graph.outputs.extend(entries.last());
    graph.tidy().unwrap();
    graph
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A fingerprint of the computation behind each result. A subgraph is given its `arguments`.
fn evaluate(graph: &Graph, arguments: Option<Vec<u64>>) -> Vec<u64> {
    let mut arguments = arguments.map(Vec::into_iter);
    let mut values: Vec<Vec<u64>> = Vec::new();
    let read = |values: &[Vec<u64>], entries: &[Entry]| -> Vec<u64> {
        entries.iter().map(|entry| values[entry.node.0][entry.output]).collect()
    };
    for node in graph.nodes() {
        let inputs = read(&values, &node.inputs);
        values.push(match (&mut arguments, node.subgraphs.first()) {
            (Some(arguments), _) if node.is_variable() => vec![arguments.next().unwrap()],
            (_, Some(subgraph)) => evaluate(subgraph, Some(inputs)),
            _ => (0..2).map(|output| hash((&node.name, &node.attrs, &inputs, output))).collect(),
        });
    }
    assert_eq!(arguments.and_then(|mut rest| rest.next()), None);
    read(&values, &graph.outputs)
}

/// Joins only nodes of one operator, so that regions also meet each other.
struct SameOperator;

impl Selector for SameOperator {
    fn select(&mut self, graph: &Graph, node: NodeId) -> Result<bool> {
        Ok(graph[node].op != "x")
    }

    fn select_input(&mut self, graph: &Graph, member: NodeId, input: NodeId) -> Result<bool> {
        Ok(graph[member].op == graph[input].op)
    }

    fn select_output(&mut self, graph: &Graph, member: NodeId, reader: NodeId) -> Result<bool> {
        self.select_input(graph, member, reader)
    }
}

fn accept_all(graph: &mut Graph, selector: impl Selector, ports: Ports) {
    graph.partition(selector, ports, |_| Ok(Some(Node::new("group", "group")))).unwrap();
}

fn operators(graph: &Graph) -> impl Iterator<Item = &Node> {
    graph.nodes().iter().filter(|node| !node.is_variable())
}

fn groups(graph: &Graph) -> Vec<Vec<&str>> {
    let subgraphs = graph.nodes().iter().flat_map(|node| &node.subgraphs);
    subgraphs.map(|group| operators(group).map(|node| node.name.as_str()).collect()).collect()
}

/// Each line is an operator, a name, and the positions of the inputs. The last is the result.
fn build(lines: &[(&str, &str, &[usize])]) -> Graph {
    let mut graph = Graph::default();
    for &(op, name, inputs) in lines {
        let id = graph.add(Node::new(op, name).with_inputs(inputs.iter().copied().map(NodeId)));
        graph.outputs = vec![id.into()];
    }
    graph
}

#[test]
fn partitioning_keeps_the_computation_and_takes_each_selected_node_once() {
    for seed in 0..1000 {
        let original = random_graph(seed);
        let mut graph = original.clone();
        accept_all(&mut graph, SameOperator, [Ports::Shared, Ports::PerUse][seed as usize % 2]);
        assert_eq!(evaluate(&graph, None), evaluate(&original, None), "seed {seed}");
        let mut taken = groups(&graph).concat();
        let selected = operators(&original).filter(|node| node.op != "x");
        let mut selected: Vec<&str> = selected.map(|node| node.name.as_str()).collect();
        taken.sort_unstable();
        selected.sort_unstable();
        assert_eq!(taken, selected, "seed {seed}");
    }
}

#[test]
fn rejected_groups_stay_as_they_were() {
    for seed in 0..300 {
        let original = random_graph(seed);
        let (mut none, mut some) = (original.clone(), original.clone());
        none.partition(SameOperator, Ports::Shared, |_| Ok(None)).unwrap();
        assert_eq!(none, original, "seed {seed}");
        some.partition(SameOperator, Ports::PerUse, |candidate| {
            Ok((candidate.index % 2 == 0).then(|| Node::new("group", "group")))
        })
        .unwrap();
        assert_eq!(evaluate(&some, None), evaluate(&original, None), "seed {seed}");
    }
}

#[test]
fn json_keeps_the_computation() {
    for seed in 0..100 {
        let mut graph = random_graph(seed);
        accept_all(&mut graph, |node: &Node| node.op == "a", Ports::Shared);
        let again = Graph::from_json(&graph.to_json()).unwrap();
        assert_eq!(evaluate(&again, None), evaluate(&graph, None), "seed {seed}");
        assert_eq!(again.to_json(), graph.to_json());
    }
}

#[test]
fn only_a_region_on_a_cycle_is_cut() {
    let mut graph = build(&[
        ("null", "v", &[]),
        ("a", "early", &[0]),
        ("a", "fork", &[0]),
        ("x", "detour", &[2]),
        ("a", "join", &[2, 3]),
        ("x", "gap", &[4]),
        ("a", "late", &[1, 5]),
    ]);
    accept_all(&mut graph, |node: &Node| node.op == "a", Ports::Shared);
    assert_eq!(groups(&graph), [vec!["fork"], vec!["join"], vec!["early", "late"]]);
}

#[test]
fn ports_are_shared_or_made_for_each_use() {
    for (ports, count) in [(Ports::Shared, 1), (Ports::PerUse, 2)] {
        let mut graph = build(&[("null", "v", &[]), ("a", "p", &[0, 0]), ("x", "q", &[1, 1])]);
        accept_all(&mut graph, |node: &Node| node.op == "a", ports);
        let group = &graph[graph.find("group")[0]];
        assert_eq!((group.inputs.len(), group.subgraphs[0].outputs.len()), (count, count));
    }
}

#[test]
fn a_filter_frees_what_it_drops_and_cannot_add() {
    struct Keep(fn(&[NodeId]) -> Vec<NodeId>);
    impl Selector for Keep {
        fn select(&mut self, _: &Graph, _: NodeId) -> Result<bool> {
            Ok(true)
        }
        fn filter(&mut self, _: &Graph, members: &[NodeId]) -> Result<Vec<NodeId>> {
            Ok(self.0(members))
        }
    }
    let mut graph =
        build(&[("null", "v", &[]), ("a", "p", &[0]), ("a", "q", &[1]), ("a", "r", &[2])]);
    let error = graph.partition(Keep(|_| vec![NodeId(9)]), Ports::Shared, |_| Ok(None));
    assert!(error.unwrap_err().message().contains("node 9"));
    accept_all(&mut graph, Keep(|all| all.iter().copied().take(2).collect()), Ports::Shared);
    assert_eq!(groups(&graph), [vec!["p", "q"], vec!["r"]]);
}

/// One region with a cycle at every rung: a search per cycle, or recursion, would not finish.
#[test]
fn a_deep_ladder_is_cut_at_each_rung() {
    const RUNGS: usize = 50_000;
    let mut graph = Graph::default();
    let mut top = graph.add(Node::variable("v"));
    for _ in 0..RUNGS {
        let detour = graph.add(Node::new("x", "detour").with_inputs([top]));
        top = graph.add(Node::new("a", "join").with_inputs([top, detour]));
    }
    graph.outputs = vec![top.into()];
    accept_all(&mut graph, |node: &Node| node.op == "a", Ports::Shared);
    assert_eq!(graph.find("group").len(), RUNGS);
}

#[test]
fn edits_reach_readers_and_results() {
    let mut graph = build(&[("null", "v", &[]), ("copy", "p", &[0]), ("a", "q", &[1, 1])]);
    graph.replace(NodeId(1), NodeId(0));
    graph.insert_after(NodeId(2), Node::new("b", "r"));
    graph.tidy().unwrap();
    assert_eq!(graph, build(&[("null", "v", &[]), ("a", "q", &[0, 0]), ("b", "r", &[1])]));
}

#[test]
fn replace_sees_every_edit_before_it() {
    for seed in 0..300 {
        let (mut graph, mut rng) = (random_graph(seed), SmallRng::seed_from_u64(seed));
        for _ in 0..30 {
            let count = graph.nodes().len();
            let [old, new] = [(); 2].map(|()| Entry::from(NodeId(rng.random_range(0..count))));
            match rng.random_range(0..4) {
                0 => graph[old.node].inputs.insert(0, new),
                1 => graph[old.node].inputs.truncate(1),
                2 => _ = graph.add(Node::new("a", "added").with_inputs([old, new])),
                _ => {
                    let mut expected = graph.clone();
                    expected.reroute(|entry| if entry == old { new } else { entry });
                    expected[new.node] = graph[new.node].clone();
                    graph.replace(old, new);
                    assert_eq!(graph, expected, "seed {seed}");
                }
            }
        }
    }
}

/// A search of the whole graph for each would not finish.
#[test]
fn every_node_of_a_deep_chain_is_replaced() {
    let mut graph = Graph::default();
    let mut top = graph.add(Node::variable("v"));
    for _ in 0..300_000 {
        top = graph.add(Node::new("copy", "copy").with_inputs([top]));
    }
    graph.outputs = vec![top.into()];
    graph.find("copy").into_iter().for_each(|id| graph.replace(id, graph[id].inputs[0]));
    assert_eq!(graph.outputs, [NodeId(0).into()]);
}

#[test]
fn damaged_graphs_are_errors() {
    let cycle = build(&[("a", "p", &[1]), ("a", "q", &[0])]).tidy().unwrap_err();
    assert!(cycle.message().contains("'q' depends on itself"));
    let text = build(&[("null", "v", &[]), ("a", "p", &[0])]).to_json();
    let stray = Graph::from_json(&text.replace("[[1,0,0]]", "[[7,0,0]]")).unwrap_err();
    assert!(stray.message().contains("[7,0,0]"));
    assert!((0..text.len()).all(|length| Graph::from_json(&text[..length]).is_err()));
}
