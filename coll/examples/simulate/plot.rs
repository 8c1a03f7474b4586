//! Draws time against size, a panel for each collective that has a size.

use std::error::Error;

use oxcoll_coll::sim::Machine;
use oxcoll_config::{Collective, format_bytes};
use plotters::prelude::*;

use crate::Row;

const RULES: RGBColor = RGBColor(0x1f, 0x6f, 0xb4);
const FASTEST: RGBColor = RGBColor(0xe0, 0x8a, 0x1e);
const BOUND: RGBColor = RGBColor(0x50, 0x50, 0x50);
const TWICE_BOUND: RGBColor = RGBColor(0xb8, 0xb8, 0xb8);

type Curve = (&'static str, RGBColor, fn(&Row) -> f64);

const CURVES: [Curve; 4] = [
    ("2 × lower bound", TWICE_BOUND, |row| 2.0 * row.bound),
    ("lower bound", BOUND, |row| row.bound),
    ("fastest tried", FASTEST, |row| row.best.1),
    ("built-in rules", RULES, |row| row.builtin.1),
];

pub fn draw(file: &str, machine: &Machine, rows: &[Row]) -> Result<(), Box<dyn Error>> {
    let canvas = SVGBackend::new(file, (900, 640)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let title = format!("Simulated, not measured: {} nodes of {} ranks", machine.nodes, machine.ranks_per_node);
    let panels = canvas.titled(&title, ("sans-serif", 22))?.split_evenly((2, 2));
    let collectives = rows.chunk_by(|a, b| a.collective == b.collective);
    for (panel, rows) in panels.iter().zip(collectives.filter(|rows| rows[0].collective != Collective::Barrier)) {
        let (first, last) = (&rows[0], &rows[rows.len() - 1]);
        let size = |row: &Row| (row.bytes as f64).log2();
        let times = first.bound / 2.0..last.builtin.1.max(2.0 * last.bound) * 1.5;
        let mut chart = ChartBuilder::on(panel)
            .caption(first.collective.name(), ("sans-serif", 18))
            .margin(14)
            .x_label_area_size(38)
            .y_label_area_size(52)
            .build_cartesian_2d(size(first)..size(last), times.log_scale())?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .x_desc("bytes in the result")
            .y_desc("µs")
            .x_label_formatter(&|power| format_bytes(power.exp2().round() as usize))
            .y_label_formatter(&|time| format!("{time}"))
            .draw()?;
        let rules_are_beaten = rows.iter().any(|row| row.best.0 != row.builtin.0);
        for (label, colour, time) in CURVES.into_iter().filter(|curve| curve.1 != FASTEST || rules_are_beaten) {
            let style = colour.stroke_width(2);
            chart
                .draw_series(LineSeries::new(rows.iter().map(|row| (size(row), time(row))), style))?
                .label(label)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
        }
        chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).draw()?;
    }
    Ok(canvas.present()?)
}
