//! Values that a reload brings.

use crate::rig::Rig;

#[test]
fn a_duration_that_overflows_is_refused_on_sighup() {
    let mut rig = Rig::new();
    let mut site = rig.start();
    rig.configure("stall_after = '18446744073709551615s 1000ms'");
    site.daemon.signal("HUP");
    site.daemon.wait_for_log(&["stall_after", "under 100 years"]);
    rig.configure("[stores.disk]\nurl = '/data'\ntimeout = '18446744073709551615s 1000ms'");
    site.daemon.signal("HUP");
    site.daemon.wait_for_log(&["timeout", "between 1ms and 1h"]);
    rig.finish(site, "a duration that overflows");
}
