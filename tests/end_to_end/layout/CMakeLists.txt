rankmeter_pytest(layout test_layout.py)
