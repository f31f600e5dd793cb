//! The spellings of on and off, in parameters and in the environment.

/// `true`, `false`, `1` or `0`, in any letter case.
pub fn parse_switch(text: &str) -> Option<bool> {
    let is_one_of =
        |words: [&str; 2]| words.iter().any(|word| text.trim().eq_ignore_ascii_case(word));
    is_one_of(["true", "1"]).then_some(true).or(is_one_of(["false", "0"]).then_some(false))
}

/// An environment variable as a switch. Any other value leaves the default.
pub fn environment_switch(variable: &str, default: bool) -> bool {
    std::env::var(variable).ok().and_then(|text| parse_switch(&text)).unwrap_or(default)
}

#[cfg(test)]
mod tests {
    use super::parse_switch;

    #[test]
    fn letter_case_and_blanks_do_not_count() {
        assert_eq!(["1", "True", " TRUE\r"].map(parse_switch), [Some(true); 3]);
        assert_eq!(["0 ", "false", "False"].map(parse_switch), [Some(false); 3]);
        assert_eq!(["", "2", "yes"].map(parse_switch), [None; 3]);
    }
}
