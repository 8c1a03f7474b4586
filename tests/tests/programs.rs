//! Programs of the kinds that have broken other MPI libraries. Each program's parts are named in its source.

use oxcoll_tests::{Family, Host, hosts};

/// Runs a program on one node, and across nodes where oxcoll serves every form there.
fn run_on_each_placement(program: &str, ranks: usize, arguments: &[&str]) {
    for host in hosts() {
        host.job(program, ranks).args(arguments).run_served();
        if !host.uses_pmpi() {
            host.job(program, ranks).args(arguments).set("OXCOLL_RANKS_PER_NODE", 2).run_served();
        }
    }
}

#[test]
fn odd_datatypes_and_ignored_arguments() {
    run_on_each_placement("datatypes", 5, &[]);
}

#[test]
fn a_reduce_of_nothing_takes_null_buffers() {
    for host in hosts() {
        // Open MPI 4.1's own check takes two null pointers for aliases, before any component is called.
        let job = host.job("datatypes", 4).args(["null_reduce=1", "parts=null_buffers_of_no_items"]);
        job.set("OMPI_MCA_mpi_param_check", 0).run_served();
    }
}

#[test]
fn reductions_at_the_edges_of_their_types() {
    run_on_each_placement("reductions", 7, &[]);
}

#[test]
fn handles_outlive_their_free() {
    let parts = "parts=type_freed_while_pending,reused_handle_has_its_new_layout,operation_and_communicator_freed_while_pending";
    run_on_each_placement("lifetimes", 4, &[parts]);
}

#[test]
fn repeated_and_missing_neighbors() {
    run_on_each_placement("neighbors", 6, &[]);
}

#[test]
fn collectives_and_the_host_advance_each_other() {
    run_on_each_placement("progress", 5, &[]);
}

#[test]
fn every_operation_on_every_predefined_type() {
    for host in hosts() {
        for ranks in [2, 3] {
            host.job("operations", ranks).run_served();
        }
    }
}

#[test]
fn random_types_pack_as_their_type_maps_say() {
    for host in hosts() {
        let outcome = host.job("random_types", 1).arg("types=10000").run_served();
        assert!(outcome.report().rows("allgather", "blocking").iter().map(|row| row.count).sum::<u64>() > 10_000);
    }
}

#[test]
fn sessions_work_without_mpi_init() {
    for host in hosts() {
        let job = |host: &Host, anchored: bool| host.job("sessions", 4).args(anchored.then_some("anchored"));
        if job(host, true).bare().run().stdout == "no sessions\n" {
            continue;
        }
        assert_eq!(job(host, true).run_served().stdout, "6\n2\n");
        if host.family == Family::OpenMpi {
            assert_eq!(job(host, false).run_served().stdout, "6\n2\n");
        }
    }
}

#[test]
fn wrong_arguments_reach_the_error_handler() {
    for host in hosts() {
        // An operation that does not fit its type is the host's to refuse.
        host.job("wrong_calls", 3).arg("parts=bad_arguments").set("OXCOLL_FALLBACK", "silent").run();
    }
}

#[test]
fn aliased_buffers_are_refused_or_work() {
    run_on_each_placement("wrong_calls", 3, &["parts=aliased_buffers_are_refused_or_work"]);
}

#[test]
fn too_much_data_is_cut_off_and_reported() {
    run_on_each_placement("wrong_calls", 2, &["parts=more_data_than_room"]);
    for host in hosts().iter().filter(|host| !host.uses_pmpi()) {
        host.job("wrong_calls", 2).arg("parts=more_data_than_room").set("OXCOLL_RANKS_PER_NODE", 1).run_served();
    }
}

#[test]
fn reproducible_bits_do_not_depend_on_placement_form_or_host() {
    let mut digests = Vec::new();
    for host in hosts() {
        for per_node in [6, 4, 1] {
            let job = host.job("reproducible", 6).args((per_node < 6).then(|| host.forms_between_nodes()));
            digests.push(job.set("OXCOLL_REPRODUCIBLE", 1).set("OXCOLL_RANKS_PER_NODE", per_node).run_served().stdout);
        }
    }
    assert_eq!(digests[0].lines().count(), 48);
    for digest in &digests {
        assert_eq!(digest, &digests[0]);
    }
}
