"""The process that places gangs: gate, plan, record, reserve, recheck, release."""
