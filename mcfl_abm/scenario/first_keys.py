"""The scenario keys of release 0.1.0. These lists never change.

That release hashed every key into its run ids, and made each key's last word a flat keyword. Keys
that came later count towards an id only when they are not at their default, and cannot take a
keyword away.
"""

_SECTIONS = {
    "": ("format game seed max_rounds all_equilibria"),
    "data": (
        "source owner target task test_fraction split_by partition concentration proportions "
        "image_size split_file sheet header decimal date_order missing categories numbers ignore"
    ),
    "owners": (
        "count sizes data_cost identity_cost max_identities label_noise feature_noise strategy "
        "order inertia temperature imitate_by network degree rewiring cost_exponent "
        "accuracy_scale usefulness threshold all_or_nothing step_size"
    ),
    "platform": (
        "mechanisms identity_fee sync_cost message_cost byte_cost net_value_cost weight_exponent "
        "changes beta shaping_margin accounting welfare_power"
    ),
    "training": (
        "steps syncs local_steps tolerance theory_constant model hidden algorithm optimizer "
        "batch_size step participation l2 holding_cost backorder_cost risk_aversion aggregation "
        "weights utility_bound dual_rate core_radius device learning_rate output precision "
        "threads"
    ),
}
_VALUES = {
    "power": ("exponent scale"),
    "log": ("scale"),
    "guarantee": ("v_star lipschitz c1 c2 delta"),
    "table": ("points"),
    "saturating": ("scale n0 exponent"),
    "measured": ("price subsets repeats"),
    "retrained": ("price orders"),
}

FIRST_KEYS = frozenset(
    f"{section}.{key}".lstrip(".") for section, keys in _SECTIONS.items() for key in keys.split()
)
FIRST_VALUE_KEYS = {
    kind: frozenset(f"value.{key}" for key in keys.split()) for kind, keys in _VALUES.items()
}
