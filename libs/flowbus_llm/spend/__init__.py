"""What every service spends on models: recorded in one schema, and held to budgets and rates."""

from flowbus_llm.spend.budgets import WHOLE_TENANT, BudgetEntry
from flowbus_llm.spend.meter import Meter
from flowbus_llm.spend.quotes import Quote

__all__ = ["WHOLE_TENANT", "BudgetEntry", "Meter", "Quote"]
