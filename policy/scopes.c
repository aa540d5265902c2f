/* Whether a framework's op scopes are worth reporting. They are most of what a launch costs a job that pages.
 * So they are tried for a while, and pause if no launch needed one and they kept little off the link. */
#include "policy/scopes.h"

static uint64_t trial_launches(const scope_trial *t) {
    return (uint64_t)SCOPE_TRIAL_LAUNCHES << t->doublings;
}

static bool have_paid(const scope_trial *t) {
    return SCOPE_MARGIN * t->spared_ns > max_of(t->launches, trial_launches(t)) * SCOPE_NS;
}

void scopes_begin_trial(policy *pol) {
    pol->scopes = (scope_trial){.doublings = pol->scopes.doublings};
}

bool scopes_want_savings(const policy *pol) {
    return !have_paid(&pol->scopes);
}

/* The forecast's period may be one pass of several before an optimizer's step, so rounds go by the traffic.
 */
bool scopes_should_pause(policy *pol) {
    const scope_trial *t = &pol->scopes;
    bool is_over =
        t->launches >= trial_launches(t) && t->read_bytes >= SCOPE_TRIAL_ROUNDS * t->overflow_bytes;
    if (!is_over && !t->needed)
        return false;
    bool pause = !t->needed && !have_paid(t);
    uint64_t launches = t->launches;
    scopes_begin_trial(pol);
    pol->scopes.pause_launches = SCOPE_PAUSE_RATIO * launches;
    return pause;
}

/* A longer trial sees what a job does only now and then, such as an evaluation. */
bool scopes_should_resume(policy *pol) {
    scope_trial *t = &pol->scopes;
    if (!t->needed && t->launches < t->pause_launches)
        return false;
    t->doublings += t->doublings < MOST_SCOPE_DOUBLINGS;
    scopes_begin_trial(pol);
    return true;
}
