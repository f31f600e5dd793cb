//! The notation of `einsum`, such as `...ij,jk->...ik`.

use remx_sdk::prelude::*;

use super::subscripts::{Label, Subscripts};

/// A letter's label is its code, and those of the axes under `...` follow from here.
const FIRST_UNNAMED: Label = 128;

/// The letters before `...`, and if there is one, those after it.
struct Term(Vec<Label>, Option<Vec<Label>>);

impl Term {
    fn parse(text: &str) -> Result<Self> {
        let label = |letter: char| {
            ensure!(
                letter.is_ascii_alphabetic(),
                "'{letter}' is neither a letter nor part of '...'"
            );
            Ok(letter as Label)
        };
        let letters = |text: &str| text.chars().map(label).collect::<Result<Vec<_>>>();
        match text.split_once("...") {
            Some((before, after)) => Ok(Self(letters(before)?, Some(letters(after)?))),
            None => Ok(Self(letters(text)?, None)),
        }
    }

    fn letter_count(&self) -> usize {
        self.0.len() + self.1.as_ref().map_or(0, Vec::len)
    }

    /// With `unnamed` axes under `...`. They are numbered from the right, as they broadcast.
    fn labels(&self, unnamed: usize) -> Vec<Label> {
        let unnamed = (FIRST_UNNAMED..FIRST_UNNAMED + unnamed).rev();
        self.0.iter().copied().chain(unnamed).chain(self.1.iter().flatten().copied()).collect()
    }
}

pub fn parse(text: &str, ranks: &[usize]) -> Result<Subscripts> {
    let text = text.replace(' ', "");
    let (terms, result) = text.split_once("->").map_or((&text[..], None), |(a, b)| (a, Some(b)));
    let terms = terms.split(',').map(Term::parse).collect::<Result<Vec<_>>>()?;
    ensure!(
        terms.len() == ranks.len(),
        "there are {} terms for {} arrays",
        terms.len(),
        ranks.len()
    );
    let (mut inputs, mut most_unnamed) = (Vec::new(), 0);
    for (index, (term, &rank)) in terms.iter().zip(ranks).enumerate() {
        let letters = term.letter_count();
        let fits = letters == rank || (letters < rank && term.1.is_some());
        ensure!(fits, "term {index} has {letters} letters, but its array has {rank} dimensions");
        inputs.push(term.labels(rank - letters));
        most_unnamed = most_unnamed.max(rank - letters);
    }
    let uses = |label: &Label| inputs.iter().flatten().filter(|&other| other == label).count();
    let result = match result {
        Some(text) => Term::parse(text)?,
        None => Term(Vec::new(), Some((0..FIRST_UNNAMED).filter(|l| uses(l) == 1).collect())),
    };
    ensure!(most_unnamed == 0 || result.1.is_some(), "the result needs '...' for the unnamed axes");
    let output = result.labels(most_unnamed);
    for (index, label) in output.iter().enumerate() {
        let letter = *label as u8 as char;
        ensure!(uses(label) > 0, "the result has '{letter}', which no term has");
        ensure!(!output[..index].contains(label), "the result has '{letter}' twice");
    }
    Ok(Subscripts { inputs, output, broadcasts_sums: true })
}
