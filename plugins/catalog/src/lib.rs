//! Lists every operator, data iterator and packed function of MXNet 1.9.1 at the lowest priority,
//! and fails when one is used. The Python frontend needs some of the names to import, and silently
//! returns `(0,)` from an operator that is not listed.

use remx_sdk::prelude::*;
use remx_sdk::{Offers, priority};

plugin!(priority = priority::PLACEHOLDER);
register!(offer_all);

/// Each line has the plugin, the operator's name and its aliases.
const OPERATORS: &str = include_str!("operators.txt");

const ITERATORS: [&str; 9] = [
    "CSVIter",
    "ImageDetRecordIter",
    "ImageRecordInt8Iter",
    "ImageRecordIter",
    "ImageRecordIter_v1",
    "ImageRecordUInt8Iter",
    "ImageRecordUInt8Iter_v1",
    "LibSVMIter",
    "MNISTIter",
];

const DOC: &str = "Not available: no loaded remx plugin implements this.";

fn missing(plugin: &str) -> Error {
    error!(
        "not implemented: it belongs to remx's '{plugin}' plugin, which is not loaded or lacks it"
    )
}

fn offer_all(offers: &mut Offers) {
    for line in OPERATORS.lines() {
        let mut words = line.split(' ');
        if let (Some(plugin), Some(name)) = (words.next(), words.next()) {
            // With one variadic input the frontends pass on whatever they are given.
            let definition = Definition::new(name).doc(DOC).aliases(words).inputs(["data[]"]);
            offers.unavailable_operator(definition, missing(plugin));
        }
    }
    for name in ["_npi.tensordot", "_npi.zeros"] {
        offers.function(name, |_| Err(missing("numpy")));
    }
    ITERATORS.into_iter().for_each(|name| offers.unavailable_iterator(name, DOC, missing("io")));
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    #[test]
    fn a_call_names_the_missing_plugin() {
        let error = Case::new("ROIPooling").run().unwrap_err();
        assert!(error.message().contains("'vision' plugin"), "{error}");
    }
}
