//! A cursor over one line's bytes. Lines need not be UTF-8, and there are millions of them.

#[derive(Clone, Copy)]
pub struct Scan<'a>(pub &'a [u8]);

impl<'a> Scan<'a> {
    #[inline(always)]
    pub fn literal(&mut self, expected: &str) -> Option<()> {
        self.0 = self.0.strip_prefix(expected.as_bytes())?;
        Some(())
    }

    /// Skips `expected` if it comes next.
    #[inline(always)]
    pub fn accept(&mut self, expected: &str) -> bool {
        self.literal(expected).is_some()
    }

    #[inline(always)]
    pub fn spaces(&mut self) -> &mut Self {
        while let [b' ', rest @ ..] = self.0 {
            self.0 = rest;
        }
        self
    }

    #[inline(always)]
    pub fn take_while(&mut self, belongs: impl Fn(u8) -> bool) -> &'a [u8] {
        let length = self.0.iter().position(|&byte| !belongs(byte)).unwrap_or(self.0.len());
        let taken;
        (taken, self.0) = self.0.split_at(length);
        taken
    }

    /// Moves behind the next `marker`, and gives what came before it.
    #[inline(always)]
    pub fn past(&mut self, marker: &str) -> Option<&'a [u8]> {
        let (marker, bytes) = (marker.as_bytes(), self.0);
        // Lines are short, so setting up a search for the whole marker would take longer than this.
        // A colon is rarer than a letter.
        let anchor = if marker.ends_with(b":") { marker.len() - 1 } else { 0 };
        for place in memchr::memchr_iter(marker[anchor], bytes.get(anchor..)?) {
            if let Some(rest) = bytes[place..].strip_prefix(marker) {
                self.0 = rest;
                return Some(&bytes[..place]);
            }
        }
        None
    }

    #[inline(always)]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        let (mut number, mut digits) = (0u64, 0);
        while let Some(digit @ 0..=9) = self.0.get(digits).map(|byte| byte.wrapping_sub(b'0')) {
            number = number.wrapping_mul(10).wrapping_add(digit.into());
            digits += 1;
        }
        self.0 = &self.0[digits..];
        (1..20).contains(&digits).then(|| number.try_into().ok())?
    }

    #[inline]
    pub fn signed<T: TryFrom<i64>>(&mut self) -> Option<T> {
        let sign = if self.accept("-") { -1 } else { 1 };
        (sign * self.number::<i64>()?).try_into().ok()
    }

    /// Parses a hexadecimal number, and gives its low 32 bits.
    #[inline(always)]
    pub fn hexadecimal(&mut self) -> Option<u32> {
        let digits = self.take_while(|byte| byte.is_ascii_hexdigit());
        let value =
            |number: u32, &digit: &u8| number << 4 | char::from(digit).to_digit(16).unwrap_or(0);
        (!digits.is_empty()).then(|| digits.iter().fold(0, value))
    }

    /// A number with exactly `DECIMALS` decimals, in units of its last one.
    #[inline(always)]
    pub fn fixed<const DECIMALS: u32>(&mut self) -> Option<u64> {
        let whole: u64 = self.number()?;
        self.literal(".")?;
        if DECIMALS == 6
            && let Some(fraction) = self.six_digits()
        {
            return whole.checked_mul(1_000_000)?.checked_add(fraction);
        }
        let before = self.0.len();
        let fraction: u64 = self.number()?;
        (before - self.0.len() == DECIMALS as usize)
            .then(|| whole.checked_mul(10u64.pow(DECIMALS))?.checked_add(fraction))?
    }

    /// Parses exactly six digits within one machine word, since every line's time has that many.
    #[inline(always)]
    fn six_digits(&mut self) -> Option<u64> {
        const ONES: u64 = u64::MAX / 255;
        let bytes @ [.., seventh, _] = *self.0.first_chunk::<8>()?;
        // Each byte has a digit's value, and the two lowest are leading zeros.
        let digits = (u64::from_le_bytes(bytes) ^ (0x30 * ONES)) << 16;
        if (digits | digits.wrapping_add(0x76 * ONES)) & (0x80 * ONES) != 0
            || seventh.is_ascii_digit()
        {
            return None;
        }
        let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
        self.0 = &self.0[6..];
        Some((fours & 0xffff) * 10_000 + (fours >> 32))
    }

    #[inline(always)]
    pub fn end(&self) -> Option<()> {
        self.0.is_empty().then_some(())
    }
}

/// A line ends in LF, in CR or in both.
pub fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// The complete lines, without trailing blanks. CRLF gives an extra empty line.
pub fn whole_lines(bytes: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let lines = bytes.split_inclusive(is_line_end);
    lines.filter(|text| text.last().is_some_and(is_line_end)).map(<[u8]>::trim_ascii_end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_exactly_six_decimals_whatever_follows() {
        for fraction in (0..1_000_000).step_by(37).chain([999_999]) {
            for rest in ["", "s", "s> (P)"] {
                let text = format!("12.{fraction:06}{rest}");
                let mut scan = Scan(text.as_bytes());
                assert_eq!(
                    (scan.fixed::<6>(), scan.0),
                    (Some(12_000_000 + fraction), rest.as_bytes())
                );
            }
        }
        for text in ["1.12345s> (P)", "1.1234567s> ", "1.12:456s> ", "1.12/456s> ", "1.1234é6s> "]
        {
            assert_eq!(Scan(text.as_bytes()).fixed::<6>(), None, "{text}");
        }
    }
}
