//! When a job is started, as a cron expression says it.

use croner::Cron;
use croner::parser::CronParser;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

const FORMS: &str = "Give cron's five fields, such as `0 2 * * MON-FRI`, or Quartz's six or seven, \
                     such as `0 0 2 ? * MON-FRI`";

#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Schedule(Box<Cron>);

impl TryFrom<String> for Schedule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let fields: Vec<_> = text.split_whitespace().collect();
        // Sunday is 1 in Quartz, and 0 in cron. Quartz always has a `?`, and other forms of six do not.
        let is_quartz = fields.len() > 5;
        if is_quartz && !text.contains('?') && fields[5].contains(|c: char| c.is_ascii_digit()) {
            return Err("the numbers of the weekdays may be Quartz's or cron's. Write their names, such as MON-FRI".into());
        }
        let parser = CronParser::builder().alternative_weekdays(is_quartz).sloppy_ranges(true);
        let cron = parser.build().parse(&fields.join(" "));
        let cron =
            cron.map_err(|why| format!("{}. {FORMS}", why.to_string().trim_end_matches('.')));
        let schedule = Self(Box::new(cron?));
        let now = crate::clock::seconds(crate::clock::wall());
        schedule.tick_after(now, None).ok_or("the schedule names no time in the future")?;
        Ok(schedule)
    }
}

impl Schedule {
    /// Both times are in seconds since 1970. Without a zone, the schedule is in UTC.
    pub fn tick_after(&self, time: f64, zone: Option<&TimeZone>) -> Option<f64> {
        let time = Timestamp::from_second(time as i64).ok()?;
        let tick = self.0.find_next_occurrence(
            &time.to_zoned_datetime(zone.cloned().unwrap_or(TimeZone::UTC)),
            false,
        );
        Some(tick.ok()?.timestamp().as_second() as f64)
    }
}

pub fn time_zone<'de, D: Deserializer<'de>>(from: D) -> Result<Option<TimeZone>, D::Error> {
    let unknown = "expected the name of a time zone, such as Europe/Berlin or UTC";
    TimeZone::get(String::deserialize(from)?.trim()).map(Some).map_err(|_| Error::custom(unknown))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tick(schedule: &str, zone: &str, after: &str) -> String {
        let (zone, after) = (TimeZone::get(zone).unwrap(), after.parse::<Timestamp>().unwrap());
        let schedule = Schedule::try_from(schedule.to_owned()).unwrap();
        let tick = schedule.tick_after(after.as_second() as f64, Some(&zone)).unwrap();
        Timestamp::from_second(tick as i64).unwrap().to_string()
    }

    #[test]
    fn cron_and_quartz_number_the_weekdays_differently() {
        let saturday = "2027-01-02T00:00:00Z";
        for monday_first in ["0 2 * * 1-5", "0 0 2 ? * 2-6", "0 0 2 ? * MON-FRI *", " 0  2 * * mon"]
        {
            assert_eq!(
                tick(monday_first, "UTC", saturday),
                "2027-01-04T02:00:00Z",
                "{monday_first}"
            );
        }
        assert_eq!(tick("0 0 2 ? * 1", "UTC", saturday), "2027-01-03T02:00:00Z");
        assert_eq!(tick("23 0/15 * * * ?", "UTC", saturday), "2027-01-02T00:00:23Z");
        assert_eq!(tick("@daily", "UTC", saturday), "2027-01-03T00:00:00Z");
    }

    #[test]
    fn a_tick_follows_its_zone_through_daylight_saving_time() {
        let tick = |after| tick("0 6 * * *", "Europe/Berlin", after);
        assert_eq!(tick("2027-03-26T12:00:00Z"), "2027-03-27T05:00:00Z");
        assert_eq!(tick("2027-03-27T12:00:00Z"), "2027-03-28T04:00:00Z");
    }

    #[test]
    fn what_is_wrong_or_ambiguous_is_refused() {
        // The last two are in the form of Amazon EventBridge, which has a year and no seconds.
        let texts = [
            "",
            "daily",
            "0 25 * * *",
            "0 2 30 2 *",
            "0 0 2 * * 1-5",
            "0 2 * * ? *",
            "0 2 ? * MON *",
        ];
        for text in texts {
            assert!(Schedule::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
