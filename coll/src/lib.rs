//! Collective algorithms, their catalog, selection and the simulator.
