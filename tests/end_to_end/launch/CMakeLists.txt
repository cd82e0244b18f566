rankmeter_pytest(launch_scripts test_scripts.py)
rankmeter_pytest(launch_set_up test_set_up.py)
