"""`tables list`: every table that can be found, and why it does or does not serve this host."""

from strata_setup.actions.planning import plan_for
from strata_setup.actions.tables.inventory import each_once, everything
from strata_setup.actions.tables.review import Reviewed, review_for_host, reviewed
from strata_setup.options import Options


def list_tables(options: Options) -> Reviewed:
    plan = plan_for(options)
    return reviewed(
        plan, [review_for_host(plan, offer) for offer in each_once(everything(plan))], plan.findings
    )
