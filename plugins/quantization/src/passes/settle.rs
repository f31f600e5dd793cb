//! Mixed precision, second step: with the types known, keeps only the casts that convert.

use std::collections::HashMap;

use remx_passes::{Entry, Graph};
use remx_sdk::pass::Rewrite;
use remx_sdk::{DType, Result};

use super::Options;
use super::precision::{CAST, Casts, DECLARED_TYPE, TENTATIVE};

pub fn run(graph: &mut Graph, rewrite: &mut Rewrite) -> Result<()> {
    let params = Options(&rewrite.options).names("params")?;
    for id in graph.variables() {
        if params.contains(&graph[id].name) {
            let dtype = graph.dtype(id).unwrap_or(DType::F32);
            graph[id].attrs.insert(DECLARED_TYPE.into(), dtype.0.to_string());
        }
    }

    let (mut casts, mut replacements) = (Casts::default(), HashMap::new());
    for id in graph.ids() {
        if graph[id].attrs.remove(TENTATIVE).is_none() {
            continue;
        }
        let conversion = |(index, &input): (usize, &Entry)| {
            let output = id.output(index);
            Some((input, graph.dtype(input)?, output, graph.dtype(output)?))
        };
        let conversions: Option<Vec<_>> =
            graph[id].inputs.iter().enumerate().map(conversion).collect();
        for (input, from, output, to) in conversions.into_iter().flatten() {
            let replacement = match graph[id].op.as_str() {
                _ if from == to => input,
                CAST => *casts.0.entry((input, to.0)).or_insert(output),
                _ => casts.of(graph, input, to),
            };
            replacements.insert(output, *replacements.get(&replacement).unwrap_or(&replacement));
        }
    }
    graph.reroute(|entry| *replacements.get(&entry).unwrap_or(&entry));
    Ok(())
}
