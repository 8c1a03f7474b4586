//! The settings and the catalog, arranged for readers: in `oxcoll info`, and in the manual's reference pages.

#[cfg(test)]
mod pages;

use oxcoll_coll::{Algorithm, Parameter, catalog};
use oxcoll_config::{Collective, Variable, format_bytes};

pub fn variable_groups() -> impl Iterator<Item = &'static [Variable]> {
    Variable::all().chunk_by(|a, b| a.group == b.group)
}

/// Whether it has a form for each collective beside the one for all.
pub fn is_also_per_collective(variable: &Variable) -> bool {
    variable.is_per_collective() && !variable.name().contains("<COLLECTIVE>")
}

/// Each collective's algorithms. Neighbouring collectives with the same ones share an entry: `gather, gatherv`.
pub fn algorithm_groups() -> Vec<(String, Vec<&'static Algorithm>)> {
    let described = |collective: Collective| {
        catalog::of(collective).map(|it| {
            (it.name, it.summary, it.cost, it.restrictions, it.parameters.iter().map(parameter).collect::<Vec<_>>())
        })
    };
    let groups = Collective::ALL.chunk_by(|a, b| described(*a).eq(described(*b)));
    let names = |group: &[Collective]| group.iter().map(|collective| collective.name()).collect::<Vec<_>>().join(", ");
    groups.map(|group| (names(group), catalog::of(group[0]).collect())).collect()
}

/// `an intracommunicator, a commutative operation`.
pub fn needs(algorithm: &Algorithm) -> Option<String> {
    let restrictions: Vec<_> = algorithm.restrictions.iter().map(ToString::to_string).collect();
    (!restrictions.is_empty()).then(|| restrictions.join(", "))
}

/// `` `radix=4` (2 to 16): how many ranks meet in one round ``.
pub fn parameter(parameter: &Parameter) -> String {
    let [default, least, most] = [parameter.default, *parameter.range.start(), *parameter.range.end()]
        .map(|value| if parameter.is_size() { format_bytes(value) } else { value.to_string() });
    format!("`{}={default}` ({least} to {most}): {}", parameter.name, parameter.help)
}
