"""Where did my run's time and energy go?"""
