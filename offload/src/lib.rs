//! The verbs transport, and the collectives that the adapter does itself.
