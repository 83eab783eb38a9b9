//! What a distribution's metadata says that it requires.
//!
//! Version ranges do not matter, since the installed version is what counts. Nor do markers other than `extra`: a
//! requirement for another platform is nearly always absent, and counting it anyway is safe.

/// A project that a distribution requires. All names are normalised.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Requirement {
    pub project: String,
    /// The extras that it asks of that project: `http` in `fsspec[http]`.
    pub extras: Vec<String>,
    /// If not empty, it applies only to one who asked for one of these extras.
    pub only_for: Vec<String>,
}

impl Requirement {
    /// Reads a dependency specifier, such as `fsspec[http] >=2023; extra == "remote"`.
    pub fn parse(text: &str) -> Self {
        let (specifier, marker) = text.trim().rsplit_once(';').unwrap_or((text.trim(), ""));
        let is_in_name = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
        let (name, rest) =
            specifier.split_at(specifier.find(|it| !is_in_name(it)).unwrap_or(specifier.len()));
        let extras = rest.trim_start().strip_prefix('[').and_then(|rest| rest.split(']').next());
        // Splitting at quotes puts each comparison's left side just before its value.
        let parts: Vec<_> = marker.split(['"', '\'']).collect();
        let is_extra = |left: &str| {
            left.trim_end().strip_suffix("==").is_some_and(|it| it.trim_end().ends_with("extra"))
        };
        Self {
            project: normalized(name),
            extras: extras.into_iter().flat_map(|it| it.split(',')).map(|it| normalized(it.trim())).collect(),
            only_for: parts
                .chunks_exact(2)
                .filter(|it| is_extra(it[0]))
                .map(|it| normalized(it[1]))
                .collect(),
        }
    }

    /// Reads an egg's `requires.txt`, whose sections are headed `[extra]`, `[extra:marker]` or `[:marker]`.
    pub fn parse_egg_file(text: &str) -> Vec<Self> {
        let (mut requirements, mut extra) = (Vec::new(), "");
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            match line.strip_prefix('[') {
                Some(heading) => extra = heading.split([':', ']']).next().unwrap_or_default(),
                None => {
                    let only_for = if extra.is_empty() { Vec::new() } else { vec![normalized(extra)] };
                    requirements.push(Self { only_for, ..Self::parse(line) });
                }
            }
        }
        requirements
    }

    /// Whether it applies to one who asked for `extra`, or to everyone if that is `None`.
    pub fn applies_to(&self, extra: Option<&String>) -> bool {
        extra.map_or(self.only_for.is_empty(), |extra| self.only_for.contains(extra))
    }
}

/// A project's name in lower case, with each run of `-`, `_` and `.` as one `-`.
pub(crate) fn normalized(name: &str) -> String {
    let words: Vec<_> = name.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
    words.join("-").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(requirement: &Requirement) -> String {
        format!(
            "{} [{}] {}",
            requirement.project,
            requirement.extras.join(" "),
            requirement.only_for.join(" ")
        )
    }

    #[test]
    fn specifiers() {
        for (text, expected) in [
            (" Typing_Extensions (>=4)", "typing-extensions [] "),
            ("fsspec [http, S3]<=2025; python_version < '3.12'", "fsspec [http s3] "),
            ("a@ https://example.org/a;b.zip ; extra=='dev'", "a [] dev"),
            (r#"b; (os_name == "extra") and (extra == "x_y" or extra == "z")"#, "b [] x-y z"),
        ] {
            assert_eq!(shown(&Requirement::parse(text)), expected);
        }
    }

    #[test]
    fn the_sections_of_an_egg() {
        let found = Requirement::parse_egg_file(
            "a>=1\n\n[:os_name == 'nt']\nb\n[test]\nc\n[doc:os_name == 'nt']\nd\n",
        );
        assert_eq!(found.iter().map(shown).collect::<Vec<_>>(), ["a [] ", "b [] ", "c [] test", "d [] doc"]);
    }
}
