import confsets as cs
@cs.hookimpl
def confsets_families(): return {}
