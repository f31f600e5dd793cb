//! Subgraphs, and the hooks that tests partition a symbol with.
