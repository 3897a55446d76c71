//! Which event types an endpoint subscribes to.

use super::invalid::{self, Invalid, quoted};

const MOST_PATTERNS: usize = 256;

/// A list of `room.joined`, `room.*` or `*`. It is never empty.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Patterns(Vec<String>);

impl Patterns {
    /// No patterns at all means every type.
    pub fn parse(patterns: Vec<String>) -> Result<Self, Invalid> {
        invalid::count("event_types", patterns.len(), MOST_PATTERNS)?;
        for pattern in patterns.iter().filter(|pattern| *pattern != "*") {
            let literal = pattern.strip_suffix(".*").unwrap_or(pattern);
            invalid::event_type("event_types", literal).map_err(|error| {
                let allowed = "a pattern is like `order.created`, `order.*` or `*`";
                let problem = format!("{} {}; {allowed}", quoted(pattern), error.problem);
                Invalid::new("event_types", problem)
            })?;
        }
        Ok(Self(if patterns.is_empty() { vec!["*".into()] } else { patterns }))
    }

    pub fn as_slice(&self) -> &[String] {
        &self.0
    }

    /// What the wildcards match: any type that starts with one of these. The store matches by them.
    pub fn prefixes(&self) -> Vec<&str> {
        self.0.iter().filter_map(|pattern| pattern.strip_suffix('*')).collect()
    }

    /// Refuses a pattern that matches no type of the catalogue, unless that is empty.
    pub fn check_against(&self, catalogue: &[String]) -> Result<(), Invalid> {
        let unknown = |pattern: &&String| !catalogue.iter().any(|name| matches(pattern, name));
        let Some(pattern) = self.0.iter().find(unknown) else { return Ok(()) };
        let Some(nearest) = nearest(pattern, catalogue) else { return Ok(()) };
        let problem = format!(
            "{} matches no declared event type; did you mean `{nearest}`?",
            quoted(pattern)
        );
        Err(Invalid::new("event_types", problem))
    }
}

fn matches(pattern: &str, event_type: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) => event_type.starts_with(prefix),
        None => event_type == pattern,
    }
}

/// The declared name nearest to a pattern, or the nearest wildcard if the pattern is one.
fn nearest(pattern: &str, catalogue: &[String]) -> Option<String> {
    let wildcards = catalogue
        .iter()
        .filter(|_| pattern.ends_with('*'))
        .flat_map(|name| name.match_indices('.').map(|(dot, _)| format!("{}.*", &name[..dot])));
    wildcards
        .chain(catalogue.iter().cloned())
        .min_by_key(|candidate| strsim::osa_distance(pattern, candidate))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(pattern: &str) -> Result<Patterns, Invalid> {
        Patterns::parse(vec![pattern.into()])
    }

    #[test]
    fn a_star_stands_alone_or_after_a_full_stop() {
        for pattern in ["", "room*", "*.joined", "room.*.left", ".*", "room.**", "a b"] {
            assert!(parse(pattern).is_err(), "{pattern:?}");
        }
    }

    #[test]
    fn a_mistyped_pattern_gets_the_nearest_name() {
        let catalogue = ["invoice.paid".to_owned(), "order.created".to_owned()];
        let check = |pattern| parse(pattern).unwrap().check_against(&catalogue);
        assert!(check("order.craeted").unwrap_err().problem.ends_with("`order.created`?"));
        assert!(check("orders.*").unwrap_err().problem.ends_with("`order.*`?"));
        assert_eq!(check("order.*"), Ok(()));
        assert_eq!(parse("anything").unwrap().check_against(&[]), Ok(()));
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn a_wildcard_matches_whole_segments_at_any_depth(
            stem in prop::collection::vec("[ab%_]{1,2}", 1..3),
            event_type in prop::collection::vec("[ab%_]{1,2}", 1..5),
        ) {
            let expected = event_type.len() > stem.len() && event_type.starts_with(&stem);
            let (pattern, event_type) = (stem.join(".") + ".*", event_type.join("."));
            prop_assert_eq!(matches(&pattern, &event_type), expected);
            let patterns = parse(&pattern).unwrap();
            prop_assert_eq!(patterns.prefixes().iter().any(|it| event_type.starts_with(it)), expected);
            prop_assert!(matches("*", &event_type) && matches(&event_type, &event_type));
        }

        #[test]
        fn whatever_parses_can_match_a_valid_type(pattern in "[a.* é]{0,5}") {
            if parse(&pattern).is_ok() {
                let example = pattern.replace('*', "x");
                prop_assert!(invalid::event_type("type", &example).is_ok());
                prop_assert!(matches(&pattern, &example));
            }
        }
    }
}
