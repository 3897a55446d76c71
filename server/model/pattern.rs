//! Which event types an endpoint subscribes to.

use foldhash::HashMap;

use super::invalid::{self, Invalid, quoted};

pub const EVERY_TYPE: &str = "*";
const MOST_PATTERNS: usize = 256;

/// Values filed under patterns, and found by the event types that those match. A look-up
/// takes as long as the type has parts, whatever is filed.
#[derive(Debug)]
pub struct ByPattern<T> {
    exact: HashMap<String, Vec<T>>,
    /// By what comes before the `*`.
    wildcards: HashMap<String, Vec<T>>,
}

impl<T, P: AsRef<str>> FromIterator<(P, T)> for ByPattern<T> {
    fn from_iter<I: IntoIterator<Item = (P, T)>>(entries: I) -> Self {
        let mut all = Self { exact: HashMap::default(), wildcards: HashMap::default() };
        for (pattern, value) in entries {
            let (map, key) = match pattern.as_ref().strip_suffix('*') {
                Some(stem) => (&mut all.wildcards, stem),
                None => (&mut all.exact, pattern.as_ref()),
            };
            map.entry(key.into()).or_default().push(value);
        }
        all
    }
}

impl<T> ByPattern<T> {
    /// A value comes once for each of its patterns that matches.
    pub fn matching(&self, event_type: &str) -> impl Iterator<Item = &T> {
        stems(event_type)
            .filter_map(|stem| self.wildcards.get(stem))
            .chain(self.exact.get(event_type))
            .flatten()
    }
}

/// What may stand before the `*` of a pattern that matches a type.
fn stems(event_type: &str) -> impl Iterator<Item = &str> {
    event_type.match_indices('.').map(|(dot, _)| &event_type[..=dot]).chain([""])
}

/// Every pattern that matches a type.
pub fn matching(event_type: &str) -> Vec<String> {
    stems(event_type).map(|stem| format!("{stem}*")).chain([event_type.into()]).collect()
}

/// Each must be like `room.joined`, `room.*` or `*`.
pub fn check(patterns: &[String]) -> Result<(), Invalid> {
    invalid::count("event_types", patterns.len(), MOST_PATTERNS)?;
    for pattern in patterns.iter().filter(|pattern| *pattern != EVERY_TYPE) {
        let literal = pattern.strip_suffix(".*").unwrap_or(pattern);
        invalid::event_type("event_types", literal).map_err(|error| {
            let allowed = "a pattern is like `order.created`, `order.*` or `*`";
            Invalid::new("event_types", format!("{} {}; {allowed}", quoted(pattern), error.problem))
        })?;
    }
    Ok(())
}

/// None at all match every type.
#[derive(Debug)]
pub struct Patterns(Option<ByPattern<()>>);

impl Patterns {
    pub fn new(patterns: &[String]) -> Self {
        Self((!patterns.is_empty()).then(|| patterns.iter().map(|it| (it, ())).collect()))
    }

    pub fn matches(&self, event_type: &str) -> bool {
        self.0.as_ref().is_none_or(|filed| filed.matching(event_type).next().is_some())
    }
}

pub fn matcher(patterns: &[String]) -> impl Fn(&str) -> bool + use<> {
    let patterns = Patterns::new(patterns);
    move |event_type| patterns.matches(event_type)
}

/// Refuses a pattern that matches no type of the catalogue, unless that is empty.
pub fn check_against(patterns: &[String], catalogue: &[String]) -> Result<(), Invalid> {
    let filed: ByPattern<usize> = patterns.iter().zip(0..).collect();
    let mut is_used = vec![false; patterns.len()];
    catalogue.iter().flat_map(|name| filed.matching(name)).for_each(|index| is_used[*index] = true);
    let unused = patterns.iter().zip(is_used).find(|(_, is_used)| !is_used);
    let Some((pattern, _)) = unused else { return Ok(()) };
    let Some(nearest) = nearest(pattern, catalogue) else { return Ok(()) };
    let problem =
        format!("{} matches no declared event type; did you mean `{nearest}`?", quoted(pattern));
    Err(Invalid::new("event_types", problem))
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

    fn parse(pattern: &str) -> Result<(), Invalid> {
        check(&[pattern.into()])
    }

    fn matches(pattern: &str, event_type: &str) -> bool {
        matcher(&[pattern.into()])(event_type)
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
        let check = |pattern: &str| check_against(&[pattern.into()], &catalogue);
        assert!(check("order.craeted").unwrap_err().problem.ends_with("`order.created`?"));
        assert!(check("orders.*").unwrap_err().problem.ends_with("`order.*`?"));
        assert_eq!(check("order.*"), Ok(()));
        assert_eq!(check_against(&["anything".into()], &[]), Ok(()));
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
