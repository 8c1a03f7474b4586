//! Values as people type them. Each parser's error says what is allowed.

use std::ops::RangeInclusive;
use std::time::Duration;

/// Defines an enum whose values are keywords. The first spelling of each is the canonical one.
macro_rules! keywords {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident $word:literal $(| $alias:literal)*,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match $crate::value::keyword(text).as_str() {
                    $($word $(| $alias)* => Ok(Self::$variant),)*
                    _ => Err(format!("expected {}", $crate::value::alternatives(&[$($word),*]))),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use keywords;

/// Lower case without surrounding space; every way to say yes is `on`, and every way to say no is `off`.
pub(crate) fn keyword(text: &str) -> String {
    let word = text.trim().to_ascii_lowercase();
    match word.as_str() {
        "1" | "y" | "yes" | "true" | "enable" | "enabled" => "on".into(),
        "0" | "n" | "no" | "false" | "disable" | "disabled" => "off".into(),
        _ => word,
    }
}

/// `a, b or c`.
pub(crate) fn alternatives(words: &[&str]) -> String {
    match words {
        [rest @ .., last] if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => words.concat(),
    }
}

/// The known name that `typed` most resembles, if any does.
pub(crate) fn nearest<T: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = T>) -> Option<T> {
    // Comparing takes quadratic time, and no name of ours is this long.
    if typed.len() > 80 {
        return None;
    }
    let scored = known.into_iter().map(|name| (strsim::normalized_damerau_levenshtein(typed, name.as_ref()), name));
    scored.filter(|(score, _)| *score >= 0.5).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// A user's text for a message: quoted, on one line, and cut short.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The items of a list that commas, semicolons or spaces separate.
pub(crate) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c == ';' || c.is_whitespace()).filter(|item| !item.is_empty())
}

pub(crate) fn switch(text: &str) -> Result<bool, String> {
    match keyword(text).as_str() {
        "on" => Ok(true),
        "off" => Ok(false),
        _ => Err("expected on or off (also 1 or 0, yes or no, true or false)".into()),
    }
}

pub(crate) fn format_switch(on: bool) -> String {
    if on { "on" } else { "off" }.into()
}

/// A whole number, decimal or with `0x`.
pub(crate) fn number<T: TryFrom<u64>>(text: &str, range: RangeInclusive<u64>) -> Result<T, String> {
    let text = text.trim().to_ascii_lowercase();
    let parsed = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    let in_range = parsed.ok().filter(|number| range.contains(number)).and_then(|number| T::try_from(number).ok());
    in_range.ok_or_else(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
}

/// `None` for `word`, else what `parse` makes of the text.
pub(crate) fn unless<T>(
    word: &str,
    text: &str,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<Option<T>, String> {
    if keyword(text) == word {
        return Ok(None);
    }
    parse(text).map(Some).map_err(|allowed| format!("{allowed}, or {word}"))
}

/// Splits `1.5 KiB` into `1.5` and `kib`.
fn number_and_unit(text: &str) -> (&str, String) {
    let text = text.trim();
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    (&text[..end], text[end..].trim_start().to_ascii_lowercase())
}

/// Reads a size such as `4096`, `64k`, `64 KiB` or `1.5M`. Units are powers of 1024; `unlimited` is `usize::MAX`.
pub fn parse_bytes(text: &str) -> Result<usize, String> {
    const ALLOWED: &str = "expected a size in bytes, such as 4096, 64k or 2MiB";
    let (number, unit) = number_and_unit(text);
    let shift = match unit.as_str() {
        "inf" | "unlimited" if number.is_empty() => return Ok(usize::MAX),
        "" | "b" | "byte" | "bytes" => 0,
        "k" | "kb" | "ki" | "kib" => 10,
        "m" | "mb" | "mi" | "mib" => 20,
        "g" | "gb" | "gi" | "gib" => 30,
        "t" | "tb" | "ti" | "tib" => 40,
        _ => return Err(ALLOWED.into()),
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    // Without a unit, 64.000 may be 64 or 64,000.
    if whole.is_empty() || fraction.contains('.') || (shift == 0 && number.contains('.')) {
        return Err(ALLOWED.into());
    }
    let too_large = || "the size does not fit in 64 bits".to_string();
    let digits: u64 = format!("{whole}{fraction}").parse().map_err(|_| too_large())?;
    let divisor = 10u128.checked_pow(fraction.len() as u32).ok_or(ALLOWED)?;
    let scaled = u128::from(digits) << shift;
    if !scaled.is_multiple_of(divisor) {
        return Err("that is not a whole number of bytes".into());
    }
    usize::try_from(scaled / divisor).map_err(|_| too_large())
}

/// Writes a size exactly, in the largest unit that divides it: `64KiB`, `1000`. [`parse_bytes`] reads it back.
pub fn format_bytes(bytes: usize) -> String {
    if bytes == usize::MAX {
        return "unlimited".into();
    }
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| bytes != 0 && bytes.trailing_zeros() >= *shift) {
        Some((shift, unit)) => format!("{}{unit}", bytes >> shift),
        None => bytes.to_string(),
    }
}

/// Seconds, unless a unit follows. Zero is `None`.
pub(crate) fn duration(text: &str) -> Result<Option<Duration>, String> {
    const ALLOWED: &str = "expected seconds up to a year, such as 30, 0.5, 500ms, 10min or 2h, or off";
    const YEAR: f64 = 365.0 * 24.0 * 3600.0;
    if keyword(text) == "off" {
        return Ok(None);
    }
    let (number, unit) = number_and_unit(text);
    let scale = match unit.as_str() {
        "ms" => 0.001,
        "" | "s" | "sec" | "second" | "seconds" => 1.0,
        "m" | "min" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3600.0,
        _ => return Err(ALLOWED.into()),
    };
    let seconds = number.parse::<f64>().ok().map(|number| number * scale).filter(|seconds| *seconds <= YEAR);
    Ok(Some(Duration::from_secs_f64(seconds.ok_or(ALLOWED)?)).filter(|duration| !duration.is_zero()))
}

/// An algorithm with its parameters, in lower case and without spaces around punctuation. Only the catalog knows
/// whether it exists.
pub(crate) fn algorithm(text: &str) -> Result<String, String> {
    let pieces = text.split_inclusive([':', ',', '=']).map(|piece| match piece.strip_suffix([':', ',', '=']) {
        Some(word) => format!("{}{}", word.trim(), &piece[word.len()..]),
        None => piece.trim().to_string(),
    });
    let name = pieces.collect::<String>().to_ascii_lowercase();
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_-:,=. ".contains(c);
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.len() <= 200 && name.chars().all(allowed) {
        Ok(name)
    } else {
        Err("expected an algorithm's name, perhaps with parameters, such as knomial:radix=4".into())
    }
}

/// An `env_logger` filter. A module that is not ours is refused: `OXCOLL_LOG=verbose` would silently log nothing.
pub(crate) fn log_filter(text: &str) -> Result<String, String> {
    const LEVELS: [&str; 6] = ["off", "error", "warn", "info", "debug", "trace"];
    let allowed = || format!("expected {}, or a filter such as warn,oxcoll_offload=debug", alternatives(&LEVELS));
    match keyword(text).as_str() {
        "on" => return Ok("info".into()),
        "off" => return Ok("off".into()),
        _ => {}
    }
    let (directives, pattern) = text.split_at(text.find('/').unwrap_or(text.len()));
    let directives = directives.split_whitespace().collect::<String>().to_ascii_lowercase();
    if !items(&directives).all(|directive| LEVELS.contains(&directive) || directive.starts_with("oxcoll")) {
        return Err(allowed());
    }
    let filter = directives + pattern;
    env_filter::Builder::new().try_parse(&filter).map_err(|_| allowed())?;
    Ok(filter)
}
